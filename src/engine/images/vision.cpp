#include "engine/images/vision.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/loading/fingerprint.h"
#include "state/store/entry.h"

namespace lockstep {
namespace {

// Past this many, all are forgotten. A tile then gets a new item, which costs only a cache miss.
constexpr size_t kRememberedTiles = 1 << 17;

// GGUF may drop the placeholder from the vocabulary. No row is ever looked up by it, so any will
// do.
TokenId find_placeholder(const VisionSource& source, const ImageProcessor& processor,
                         const Model& text, const Tokenizer* tokenizer) {
  const Metadata& settings = source.checkpoint.settings;
  int64_t id = settings.integer("image_token_id")
                   .value_or(settings.integer("image_token_index").value_or(-1));
  if (id < 0 && tokenizer != nullptr) {
    const std::vector<TokenId> tokens = tokenizer->encode(processor.placeholder);
    if (tokens.size() == 1) id = static_cast<int32_t>(tokens[0]);
  }
  return token_at(id >= 0 && std::cmp_less(id, text.vocabulary) ? static_cast<size_t>(id) : 0);
}

// The part of `whole` from `begin` up to `end`.
void append_part(const MarkedText& whole, size_t begin, size_t end, MarkedText& out) {
  const size_t at = out.text.size();
  out.text.append(whole.text, begin, end - begin);
  auto range = std::ranges::upper_bound(whole.literal, begin, {}, &ByteRange::end);
  for (; range != whole.literal.end() && range->begin < end; ++range)
    out.literal.push_back({at + range->begin - begin, at + range->end - begin});
}

// Where `marker` stands outside the literal ranges.
std::vector<size_t> find_markers(const MarkedText& prompt, std::string_view marker) {
  std::vector<size_t> places;
  const std::string& text = prompt.text;
  for (size_t at = text.find(marker); at != text.npos; at = text.find(marker, at + 1)) {
    const std::span<const ByteRange> literal = prompt.literal_ending_after(at);
    if (literal.empty() || literal[0].begin >= at + marker.size()) places.push_back(at);
  }
  return places;
}

void require_few_images(size_t count) {
  if (count <= kMaxRequestImages) return;
  fail(ErrorKind::kLimit, "there are {} images; the limit is {}", count, kMaxRequestImages);
}

}  // namespace

Vision::Vision(VisionSource source, const Model& text, const Tokenizer* tokenizer,
               std::optional<size_t> max_tokens)
    : text_(text),
      max_tokens_(max_tokens),
      processor_(read_image_processor(source, text)),
      placeholder_(find_placeholder(source, *processor_, text, tokenizer)),
      source_(std::move(source)) {}

size_t Vision::unsplittable_rows() const {
  return text_.images_see_ahead ? processor_->most_tile_rows(max_tokens_) : 0;
}

// An image's own cap can only lower its cost, so that no request needs more room than was planned.
std::optional<size_t> Vision::cap_of(const PromptImage& image) const {
  if (!image.max_tokens) return max_tokens_;
  return std::min(*image.max_tokens, max_tokens_.value_or(SIZE_MAX));
}

ImageLayout Vision::layout_of(const PromptImage& image) const {
  const ImageSize size = {image.image.width(), image.image.height()};
  ImageLayout layout = processor_->lay_out(size, max_tokens_);
  if (layout.rows() <= image.max_tokens.value_or(SIZE_MAX)) return layout;
  return processor_->lay_out(size, cap_of(image));
}

const std::string& Vision::hash(const ProgressCallback& progress) const {
  return hash_.get([&] {
    std::string parts = fmt::format("{} ", static_cast<int>(processor_->filter));
    parts.append(reinterpret_cast<const char*>(&processor_->values), sizeof(PixelValues));
    return hash_of_content({std::move(parts), source_.is_gguf() ? source_.checkpoint.files
                                                                : decltype(ModelContent::files)()},
                           progress);
  });
}

// A tokenizer would cut the text at each placeholder anyway, so the parts are encoded one by one.
std::vector<TokenId> Vision::encode(const Tokenizer& tokenizer, const MarkedText& prompt,
                                    bool is_raw, const TokenLimit& limit,
                                    std::span<PromptImage> images) const {
  require_few_images(images.size());
  const std::string& marker = processor_->marker;
  const std::vector<size_t> places = find_markers(prompt, marker);
  if (places.size() != images.size()) {
    fail(ErrorKind::kInvalidArgument,
         "the prompt should have {} once for each of its {} images, but has it {} times", marker,
         images.size(), places.size());
  }
  std::vector<TokenId> tokens;
  MarkedText part;
  const auto end_part = [&] {
    const std::vector<TokenId> more = std::exchange(is_raw, false)
                                          ? tokenizer.encode_prompt(part.text, limit)
                                          : tokenizer.encode(part, limit);
    tokens.insert(tokens.end(), more.begin(), more.end());
    part = {};
  };
  size_t done = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    append_part(prompt, done, places[i], part);
    done = places[i] + marker.size();
    const ImageLayout layout = layout_of(images[i]);
    images[i].starts.clear();
    for (const TileLayout& tile : layout.tiles) {
      part.text += tile.text_before;
      end_part();
      images[i].starts.push_back(tokens.size());
      tokens.insert(tokens.end(), tile.rows, placeholder_);
    }
    part.text = layout.text_after;
  }
  append_part(prompt, done, prompt.text.size(), part);
  end_part();
  return tokens;
}

std::vector<PlacedImages::Picture> Vision::lay_out(std::span<const TokenId> prompt,
                                                   std::span<const PromptImage> images) const {
  require_few_images(images.size());
  const bool finds_starts =
      std::ranges::all_of(images, [](const PromptImage& image) { return image.starts.empty(); });
  const auto first_from = [&](size_t from, bool is_placeholder) -> size_t {
    const auto is_wanted = [&](TokenId token) { return (token == placeholder_) == is_placeholder; };
    return std::find_if(prompt.begin() + from, prompt.end(), is_wanted) - prompt.begin();
  };
  std::vector<PlacedImages::Picture> pictures;
  size_t end = 0;
  for (const PromptImage& image : images) {
    PlacedImages::Picture& picture =
        pictures.emplace_back(PlacedImages::Picture{image, layout_of(image)});
    const std::vector<TileLayout>& tiles = picture.layout.tiles;
    std::vector<size_t>& starts = picture.given.starts;
    for (size_t i = 0; i < tiles.size(); ++i) {
      if (finds_starts) {
        starts.push_back(first_from(end, true));
        const size_t found = first_from(starts[i], false) - starts[i];
        if (found != tiles[i].rows) {
          fail(ErrorKind::kInvalidArgument,
               "image {} needs a run of {} placeholders, which are the token {}, but the next has "
               "{}",
               pictures.size(), tiles[i].rows, index_of(placeholder_), found);
        }
      } else if (starts.size() != tiles.size() || starts[i] < end || starts[i] > prompt.size() ||
                 tiles[i].rows > prompt.size() - starts[i]) {
        fail(ErrorKind::kInvalidArgument,
             "image {} needs {} ascending starts, each with room in the prompt for {} tokens",
             pictures.size(), tiles.size(), tiles[i].rows);
      }
      end = starts[i] + tiles[i].rows;
    }
  }
  if (finds_starts && first_from(end, true) != prompt.size())
    fail(ErrorKind::kInvalidArgument, "the prompt has more placeholders than its images need");
  return pictures;
}

void Vision::validate(std::span<const TokenId> prompt, std::span<const PromptImage> images) const {
  static_cast<void>(lay_out(prompt, images));
}

std::shared_ptr<const PlacedImages> Vision::place(std::span<const TokenId> prompt,
                                                  std::span<const PromptImage> images) const {
  PlacedImages placed = {
      PromptMedia(processor_->stand_in.value_or(placeholder_), text_.images_see_ahead),
      {prompt.begin(), prompt.end()},
      lay_out(prompt, images)};
  for (size_t number = 0; number < placed.pictures.size(); ++number) {
    const auto& [given, layout] = placed.pictures[number];
    std::string content =
        fmt::format("{} {} {}", hash(), given.image.hash(), index_of(placed.media.stand_in()));
    for (const ImageSize size : layout.resizes)
      content += fmt::format(" {}x{}", size.width, size.height);
    for (size_t index = 0; index < layout.tiles.size(); ++index) {
      const TileLayout& tile = layout.tiles[index];
      const ImageRange range = {given.starts[index], tile.rows, tile.grid_columns,
                                sha256(fmt::format("{} tile {}", content, index))};
      std::fill_n(&placed.items[range.start], range.rows, item_for(range.hash));
      placed.media.add(range);
      placed.tiles.push_back({number, index});
    }
  }
  return std::make_shared<PlacedImages>(std::move(placed));
}

// No item is ever given to a second hash, so equal items are proof of equal tiles.
TokenId Vision::item_for(const Digest& hash) const {
  const std::lock_guard lock(items_mutex_);
  if (const auto found = items_.find(hash); found != items_.end()) return found->second;
  if (last_item_ == INT32_MIN)
    fail(ErrorKind::kLimit, "this engine has seen all the images that it can tell apart");
  if (items_.size() == kRememberedTiles) items_.clear();
  return items_[hash] = static_cast<TokenId>(--last_item_);
}

const Tower& Vision::load_tower(FunctionRef<std::shared_ptr<Backend>()> make_backend,
                                FunctionRef<void(const Model&)> check,
                                const ProgressCallback& progress) const {
  return *tower_.get([&] {
    require_unchanged(source_.checkpoint.files);
    static_cast<void>(hash(progress));
    std::unique_ptr<Tower> tower = plan_tower(source_, text_, make_backend());
    check(tower->model);
    tower->model.weights->load(progress);
    source_ = {};
    return tower;
  });
}

}  // namespace lockstep
