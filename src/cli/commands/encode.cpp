// `lockstep embed` and `lockstep rerank`.
#include <deque>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/json_value.h"
#include "base/platform/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/npy.h"
#include "cli/input/text_stream.h"
#include "lockstep/encoder.h"

namespace lockstep::cli {
namespace {

struct EncodeArguments : ModelArguments {
  std::optional<std::string> file;
  TextForm form = TextForm::kGuess;
  EncodeOptions encode;
  std::optional<std::string> query;  // only for reranking
  std::optional<std::string> out;
  std::optional<size_t> top;
};

// Takes a file's texts through an encoder a batch at a time, and reads the next while one runs.
class TextFeed {
 public:
  using Take = FunctionRef<void(TextRecord&, std::span<const float>, bool is_truncated)>;

  TextFeed(const EncodeArguments& arguments, EncoderTask task)
      : arguments_(arguments),
        path_(arguments.file.value_or("-")),
        encoder_(arguments.model, arguments.engine,
                 {.progress = progress_bar(), .notice = notice}) {
    encoder_.require_task(task);
    static_cast<void>(inputs_of({}));  // so that a bad setting fails before any input is awaited
  }

  [[nodiscard]] size_t width() const {
    return arguments_.encode.dimensions.value_or(encoder_.info().width);
  }

  // Calls `take` for each text, in order.
  TextCounts run(Take take) {
    check_file();
    const TextCounts counts = for_each_batch([&](std::vector<TextRecord>&& records) {
      Encoding encoding = encoder_.submit(inputs_of(records), arguments_.encode);
      running_.push_back({std::move(records), std::move(encoding)});
      if (running_.size() > 1) deliver_oldest(take);
    });
    while (!running_.empty()) deliver_oldest(take);
    if (progress_) progress_({"encoding", done_tokens_, done_tokens_, ProgressUnit::kTokens});
    if (truncated_ > 0) {
      notice(fmt::format("{} of {} texts were cut to {} tokens", truncated_, counts.texts,
                         encoder_.info().max_tokens));
    }
    if (2 * counts.lines_like_json > counts.texts) {
      notice(
          "the lines look like JSON, but were taken as plain text; say which they are with "
          "--format jsonl or --format lines");
    }
    return counts;
  }

 private:
  struct RunningBatch {
    std::vector<TextRecord> records;
    Encoding encoding;
  };

  TextCounts for_each_batch(FunctionRef<void(std::vector<TextRecord>&&)> take) const {
    constexpr size_t kBatchTexts = 1024;
    const size_t batch_bytes = std::max<size_t>(32 << 10, 16 * arguments_.engine.chunk_tokens);
    std::vector<TextRecord> batch;
    size_t bytes = 0;
    const TextCounts counts = for_each_text(path_, arguments_.form, [&](TextRecord&& record) {
      bytes += record.text.size();
      batch.push_back(std::move(record));
      if (bytes < batch_bytes && batch.size() < kBatchTexts) return;
      take(std::exchange(batch, {}));
      bytes = 0;
    });
    if (!batch.empty()) take(std::move(batch));
    return counts;
  }

  [[nodiscard]] std::vector<EncoderInput> inputs_of(std::span<const TextRecord> records) const {
    std::vector<std::string> texts;
    for (const TextRecord& record : records) texts.push_back(record.text);
    const auto name = [&](size_t index) {
      return fmt::format("{}, line {}{}", path_ == "-" ? "standard input" : path_,
                         records[index].name.number, arguments_.query ? ", with the query" : "");
    };
    return arguments_.query
               ? encoder_.pair_inputs(*arguments_.query, texts, arguments_.encode, name)
               : encoder_.text_inputs(texts, arguments_.encode, name);
  }

  // Reading a file twice costs little, and finds a bad line before any work is spent.
  void check_file() {
    if (std::error_code ignored; path_ == "-" || !std::filesystem::is_regular_file(path_, ignored))
      return;
    total_tokens_ = 0;
    for_each_batch([&](const std::vector<TextRecord>& records) {
      for (const EncoderInput& input : inputs_of(records)) total_tokens_ += input.tokens.size();
    });
  }

  void deliver_oldest(Take take) {
    auto& [records, encoding] = running_.front();
    const Encoded result = encoding.take();
    for (size_t i = 0; i < records.size(); ++i)
      take(records[i], result.row(i), std::ranges::binary_search(result.truncated, i));
    truncated_ += result.truncated.size();
    done_tokens_ += result.tokens;
    running_.pop_front();
    if (progress_) progress_({"encoding", done_tokens_, total_tokens_, ProgressUnit::kTokens});
  }

  const EncodeArguments& arguments_;
  std::string path_;
  Encoder encoder_;
  std::deque<RunningBatch> running_;
  // A bar would get in the way of vectors that are printed to the same terminal.
  ProgressCallback progress_ = arguments_.out || arguments_.query || !is_terminal(stdout)
                                   ? progress_bar()
                                   : ProgressCallback();
  size_t total_tokens_ = kUnknownTotal;
  size_t done_tokens_ = 0;
  size_t truncated_ = 0;
};

void require_input(const EncodeArguments& arguments) {
  if (!arguments.file && is_terminal(stdin))
    fail(ErrorKind::kInvalidArgument, "give a FILE with one text on each line, or pipe them in");
}

int embed(const EncodeArguments& arguments) {
  require_input(arguments);
  if (std::error_code ignored;
      arguments.out && arguments.file &&
      std::filesystem::equivalent(*arguments.out, *arguments.file, ignored))
    fail(ErrorKind::kInvalidArgument, "--out would replace the texts in {}", *arguments.file);
  TextFeed feed(arguments, EncoderTask::kEmbed);
  std::optional<AtomicFile> out;
  if (arguments.out && *arguments.out != "-") out.emplace(*arguments.out);
  const bool is_npy = out && lower_case(*arguments.out).ends_with(".npy");
  if (is_npy) {
    out->rewind();  // a pipe fails here, before the work
    out->write(npy_header(0, feed.width()));
  }
  const TextCounts counts =
      feed.run([&](const TextRecord& record, std::span<const float> vector, bool is_truncated) {
        if (is_npy)
          return out->write({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
        Json line = record.name.json();
        if (is_truncated) line["truncated"] = true;
        line["embedding"] = std::vector(vector.begin(), vector.end());
        out ? out->write(spaced_json(line) + "\n") : print(spaced_json(line) + "\n");
      });
  if (is_npy) {
    out->rewind();
    out->write(npy_header(counts.texts, feed.width()));
  }
  if (out) out->commit();
  if (is_npy && counts.inner_blank_lines > 0)
    notice(fmt::format("{} blank lines have no rows", counts.inner_blank_lines));
  return 0;
}

int rerank(const EncodeArguments& arguments) {
  require_input(arguments);
  struct Scored {
    TextRecord record;
    float score;
    bool is_truncated;
  };
  std::vector<Scored> kept;
  const size_t top = arguments.top.value_or(SIZE_MAX / 2);
  const auto keep_best = [&] {
    std::ranges::stable_sort(kept, std::greater(), &Scored::score);
    kept.resize(std::min(kept.size(), top));
  };
  TextFeed(arguments, EncoderTask::kRerank)
      .run([&](TextRecord& record, std::span<const float> score, bool is_truncated) {
        kept.push_back({std::move(record), score[0], is_truncated});
        if (kept.size() >= 2 * top) keep_best();
      });
  keep_best();
  for (const auto& [record, score, is_truncated] : kept) {
    Json line = record.name.json();
    line["score"] = score;
    if (is_truncated) line["truncated"] = true;
    line["text"] = record.text;
    print(spaced_json(line) + "\n");
  }
  return 0;
}

void add_text_input(Command& command, EncodeArguments& arguments, EncoderTask task) {
  command.once("FILE", arguments.file,
               "One text on each line, or JSON Lines with a \"text\" [standard input]");
  command.choice<TextForm>("--format", arguments.form, kTextFormNames,
                           "Which of those it is [auto]");
  add_encode_flags(command, arguments.encode, task);
}

}  // namespace

void define_embed(Command& command) {
  command.describe(
      "embed", "Turn texts into vectors",
      {"lockstep embed sentence-transformers/all-MiniLM-L6-v2 texts.txt --out vectors.npy",
       "echo 'A question?' | lockstep embed model.gguf --prompt-name query"});
  EncodeArguments& arguments = command.runs(embed);
  command.model(arguments.model);
  add_text_input(command, arguments, EncoderTask::kEmbed);
  command.text("--out", arguments.out, "FILE",
               "A .npy file, or any other for JSON Lines [standard output]");
  add_encoder_flags(command, arguments.engine);
}

void define_rerank(Command& command) {
  command.describe(
      "rerank", "Sort documents by how well they answer a query",
      {"lockstep rerank cross-encoder/ms-marco-MiniLM-L6-v2 'Who wrote it?' texts.txt --top 3"});
  EncodeArguments& arguments = command.runs(rerank);
  command.model(arguments.model);
  command.once("QUERY", arguments.query, "What the documents should answer");
  command.require("QUERY");
  add_text_input(command, arguments, EncoderTask::kRerank);
  command.whole("--top", arguments.top, 1, INT32_MAX, "Print only the best N [all]");
  add_encoder_flags(command, arguments.engine);
}

}  // namespace lockstep::cli
