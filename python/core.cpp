// The module lockstep._core: the public C++ interface, with the GIL released. python/lockstep
// checks the types of arguments, and gives the results their shapes.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <tuple>

#include "base/json_value.h"
#include "binding.h"
#include "library/flags/flags.h"
#include "library/named_settings.h"
#include "library/receipt_json.h"
#include "library/status.h"
#include "lockstep/attention.h"
#include "lockstep/forward.h"

namespace lockstep {
namespace {

using Ids = std::vector<int32_t>;
using Images = std::vector<PromptImage>;
using IdArray = nb::ndarray<const int64_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

using PyEngine = OfProcess<Engine>;

struct Answer {
  OfProcess<Generation> generation;
  ReplyReader reader;
  bool has_receipt;
};

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error&) {
    const Failure failure = current_failure();
    const nb::object error = nb::module_::import_("lockstep._messages")
                                 .attr("error_of")(failure.status, lenient_text(failure.message));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

template <class To, class From>
std::vector<To> converted(const std::vector<From>& tokens) {
  std::vector<To> result(tokens.size());
  std::transform(tokens.begin(), tokens.end(), result.begin(),
                 [](From id) { return static_cast<To>(id); });
  return result;
}

nb::dict fields_of(const Result& result) {
  nb::list logprobs;
  nb::list tops;
  for (const Logprobs& each : result.logprobs) {
    nb::dict top;
    for (const auto& [token, logprob] : each.top) top[nb::int_(index_of(token))] = logprob;
    logprobs.append(each.chosen);
    tops.append(top);
  }
  nb::dict fields;
  fields["tokens"] = converted<int32_t>(result.tokens);
  fields["finish_reason"] = kFinishNames[static_cast<size_t>(result.finish_reason)];
  fields["seed"] = result.seed;
  fields["logprobs"] = logprobs;
  fields["top_logprobs"] = tops;
  fields["prompt_tokens"] = result.prompt_tokens;
  fields["cached_tokens"] = result.cached_tokens;
  fields["computed_tokens"] = result.computed_tokens;
  fields["drafted_tokens"] = result.drafted_tokens;
  fields["accepted_tokens"] = result.accepted_tokens;
  fields["tower_passes"] = result.tower_passes;
  return fields;
}

nb::dict fields_of(ForwardResult result, size_t top) {
  const size_t cells = result.scores.size();
  std::vector<float> logprobs(cells);
  std::vector<int64_t> ranks(cells);
  std::vector<float> top_logprobs(cells * top, -std::numeric_limits<float>::infinity());
  std::vector<int64_t> top_ids(cells * top, -1);
  for (size_t cell = 0; cell < cells; ++cell) {
    const std::optional<TokenScore>& score = result.scores[cell];
    if (!score) continue;
    logprobs[cell] = score->logprob;
    ranks[cell] = static_cast<int64_t>(score->rank);
    for (size_t i = 0; i < score->top.size(); ++i) {
      top_logprobs[cell * top + i] = score->top[i].logprob;
      top_ids[cell * top + i] = static_cast<int64_t>(score->top[i].token);
    }
  }
  nb::dict fields;
  fields["logits"] = flat_array(std::move(result.logits));
  fields["position_ids"] = flat_array(std::move(result.position_ids));
  fields["loss"] = result.loss;
  fields["logprobs"] = flat_array(std::move(logprobs));
  fields["ranks"] = flat_array(std::move(ranks));
  fields["top_logprobs"] = flat_array(std::move(top_logprobs));
  fields["top_ids"] = flat_array(std::move(top_ids));
  fields["cached_tokens"] = result.cached_tokens;
  fields["computed_tokens"] = result.computed_tokens;
  fields["tower_passes"] = result.tower_passes;
  return fields;
}

// An empty array stands for none.
nb::dict run_forward(const PyEngine& engine, TokenSequence* sequence, const IdArray& ids,
                     const IdArray& mask, const IdArray& labels, size_t logits_to_keep, size_t top,
                     std::vector<Images> images) {
  const auto values = [](const IdArray& array) { return std::span(array.data(), array.size()); };
  const Batch batch = {.rows = ids.shape(0),
                       .input_ids = values(ids),
                       .attention_mask = values(mask),
                       .labels = values(labels),
                       .logits_to_keep = logits_to_keep,
                       .top_logprobs = top,
                       .on_wait = raise_signals,
                       .images = std::move(images)};
  ForwardResult result;
  {
    const ReleasedGil released;
    result = sequence != nullptr ? sequence->append(*engine, batch) : forward(*engine, batch);
  }
  return fields_of(std::move(result), top);
}

using HeadArray = nb::ndarray<const float, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using MaskArray = nb::ndarray<const uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

nb::object run_attention(const HeadArray& queries, const HeadArray& keys, const HeadArray& values,
                         const std::optional<IdArray>& ids, const std::optional<MaskArray>& mask,
                         std::optional<size_t> first_position, size_t window,
                         std::optional<float> scale, const NamedSettings& settings) {
  EngineOptions options;
  NamedFlags flags;
  add_engine_flags(flags, options);
  for (const auto& [name, value] : settings) flags.set(name, value);
  AttentionInputs inputs = {.heads = queries.shape(1),
                            .kv_heads = keys.shape(1),
                            .head_width = queries.shape(2),
                            .queries = {queries.data(), queries.size()},
                            .keys = {keys.data(), keys.size()},
                            .values = {values.data(), values.size()},
                            .first_position = first_position,
                            .window = window,
                            .scale = scale,
                            .kv = options.kv,
                            .threads = options.threads,
                            .isa = options.isa};
  if (ids) inputs.selected = {ids->data(), ids->size()};
  if (mask) {
    inputs.mask = {mask->data(), mask->size()};
    inputs.mask_columns = mask->shape(1);
  }
  std::vector<float> output;
  {
    const ReleasedGil released;
    output = attention(inputs);
  }
  return flat_array(std::move(output));
}

Request chat_request(const PyEngine& engine, const std::string& messages, const std::string& tools,
                     const std::string& variables, const std::string& schema, int tool_choice,
                     std::vector<std::string> allowed_tools, const std::string& prefill,
                     std::optional<int64_t> seconds, bool adds_generation_prompt) {
  ChatRequest chat = {messages, tools, variables, adds_generation_prompt};
  if (seconds) chat.now = std::chrono::sys_seconds(std::chrono::seconds(*seconds));
  return engine->chat_request(chat, {.schema_json = schema,
                                     .tool_choice = static_cast<ToolChoice>(tool_choice),
                                     .allowed_tools = std::move(allowed_tools),
                                     .prefill = prefill});
}

std::vector<std::string> verify(const PyEngine& engine, const std::vector<Receipt>& receipts) {
  std::vector<std::string> verdicts;
  for (const Verdict& verdict : engine->verify(receipts, raise_signals))
    verdicts.push_back(json_text(json_of(verdict)));
  return verdicts;
}

void save_session(const PyEngine& engine, const nb::bytes& name, const std::string& messages,
                  const Ids& tokens, const Images& images, const std::string& salt) {
  const std::string path(name.c_str(), name.size());
  const ReleasedGil released;
  engine->save_session(path, {messages, converted<TokenId>(tokens), images}, salt);
}

std::tuple<std::string, Ids, Images> open_session(const PyEngine& engine, const nb::bytes& name,
                                                  const std::string& salt) {
  const std::string path(name.c_str(), name.size());
  const ReleasedGil released;
  const Session session = engine->open_session(path, salt);
  return {session.messages_json, converted<int32_t>(session.tokens), session.images};
}

std::vector<Answer> submit(const PyEngine& engine, std::vector<Request> requests,
                           const std::vector<NamedSettings>& settings) {
  std::vector<std::pair<ReplyReader, bool>> forms;
  for (Request& request : requests) {
    apply_settings(settings.at(forms.size()), request);
    forms.emplace_back(ReplyReader(request.format), request.wants_receipt);
  }
  std::vector<Answer> answers;
  for (Generation& generation : engine->submit_all(std::move(requests))) {
    auto& [reader, has_receipt] = forms[answers.size()];
    answers.push_back({OfProcess(std::move(generation)), std::move(reader), has_receipt});
  }
  return answers;
}

// Returns (kind, text, tool) for each new part, and whether it has ended.
nb::tuple read_answer(Answer& answer, int wait_milliseconds) {
  std::optional<Update> update;
  FinishReason reason = FinishReason::kCancelled;
  {
    const ReleasedGil released;
    update = answer.generation->next(std::chrono::milliseconds(wait_milliseconds));
    if (!update) reason = answer.generation->wait().finish_reason;
  }
  nb::list parts;
  for (const ReplyPart& part :
       update ? answer.reader.push(update->text) : answer.reader.finish(reason))
    parts.append(nb::make_tuple(static_cast<int>(part.kind), part.text, part.tool));
  return nb::make_tuple(parts, !update);
}

void bind_engine(nb::module_& module) {
  nb::class_<PyEngine>(module, "Engine")
      .def_static("load",
                  [](const nb::bytes& name, const NamedSettings& settings) {
                    const std::string path(name.c_str(), name.size());
                    const ReleasedGil released;
                    return PyEngine(load_engine(path, settings, interruptible_loading()));
                  })
      .def("limits",
           [](const PyEngine& engine) {
             return std::pair(engine->limits().vocabulary, engine->limits().context_tokens);
           })
      .def(
          "fingerprint",
          [](const PyEngine& engine, const Images& images) {
            return engine->fingerprint_with(images);
          },
          WithoutGil())
      .def("reads_images", [](const PyEngine& engine) { return engine->reads_images(); })
      .def("image_marker", [](const PyEngine& engine) { return engine->image_marker(); })
      .def(
          "image_request",
          [](const PyEngine& engine, const std::string& text, Images images) {
            return engine->image_request(text, std::move(images));
          },
          WithoutGil())
      .def(
          "tokenize",
          [](const PyEngine& engine, const std::string& text, bool adds_special) {
            return converted<int32_t>(adds_special ? engine->text_prompt(text)
                                                   : engine->tokenize(text));
          },
          WithoutGil())
      .def(
          "detokenize",
          [](const PyEngine& engine, const Ids& ids) {
            return engine->detokenize(converted<TokenId>(ids));
          },
          WithoutGil())
      .def(
          "flush_stores", [](const PyEngine& engine) { engine->flush_stores(); }, WithoutGil())
      .def("save_session", save_session)
      .def("open_session", open_session)
      .def("may_read_date", [](const PyEngine& engine) { return engine->may_read_date(); })
      .def("chat_request", chat_request, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil())
      .def("verify", verify, WithoutGil())
      .def("submit", submit, WithoutGil())
      .def("forward", run_forward, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg());
}

void bind_requests(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def("prompt", [](const Request& request) { return converted<int32_t>(request.prompt); })
      .def("images", [](const Request& request) { return request.images; })
      .def_static(
          "of_tokens",
          [](const Ids& ids, Images images, const std::string& schema) {
            return Request{.prompt = converted<TokenId>(ids),
                           .continues_prompt = true,
                           .format = schema.empty() ? nullptr : Engine::json_format(schema),
                           .images = std::move(images)};
          },
          WithoutGil());
  nb::class_<Answer>(module, "Answer")
      .def("read", read_answer)
      .def("cancel", [](Answer& answer) { answer.generation->cancel(); })
      .def(
          "receipt",
          [](Answer& answer) {
            return answer.has_receipt ? receipt_to_json(answer.generation->receipt()) : "null";
          },
          WithoutGil())
      .def("summary", [](Answer& answer) { return fields_of(answer.generation->wait()); });
  nb::class_<Receipt>(module, "Receipt")
      .def_static(
          "parse", [](const std::string& json) { return parse_receipt(json); }, WithoutGil());
  nb::class_<TokenSequence>(module, "TokenSequence")
      .def(nb::init<>())
      .def(nb::init<const TokenSequence&>())
      .def("cells",
           [](const TokenSequence& sequence) {
             const auto copy = [](std::span<const int64_t> values) {
               return flat_array(std::vector(values.begin(), values.end()));
             };
             return nb::make_tuple(copy(sequence.input_ids()), copy(sequence.attention_mask()));
           })
      .def("rewind", &TokenSequence::rewind);
}

}  // namespace
}  // namespace lockstep

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own
NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a model at exit
  nb::register_exception_translator(lockstep::translate_error);
  lockstep::bind_images(module);
  lockstep::bind_requests(module);
  lockstep::bind_engine(module);
  lockstep::bind_encoder(module);
  module.def("attention", lockstep::run_attention, nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg());
}
