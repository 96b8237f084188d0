#include "text/chat/builtin_templates.h"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

struct Family {
  std::array<std::string_view, 2> markers;
  std::string_view source;
};

// None of these shows tools, so their models call tools by the built-in convention. One that drops
// a system message has it joined to the user's. A family comes before any whose markers it shares.
constexpr Family kFamilies[] = {
    {{"<|im_start|>", "<|im_sep|>"},  // Phi-4
     R"({% for m in messages %}<|im_start|>{{ m.role }}<|im_sep|>{{ m.content }}<|im_end|>)"
     R"({% endfor %}{% if add_generation_prompt %}<|im_start|>assistant<|im_sep|>{% endif %})"},
    {{"<|im_start|>", "</think>"},  // Qwen3
     R"({% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }})"
     R"({% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }})"
     R"({% if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}{% endif %})"},
    {{"<|im_start|>", "<|im_end|>"},  // ChatML
     R"({% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }})"
     R"({% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})"},
    {{"<|start_header_id|>", "<|eot_id|>"},  // Llama 3
     R"({{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }})"
     R"({{ '<|end_header_id|>\n\n' + m.content | trim }}<|eot_id|>{% endfor %})"
     R"({% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }})"
     R"({% endif %})"},
    {{"<start_of_turn>", "<end_of_turn>"},  // Gemma 1 to 3
     R"({{ bos_token }}{% for m in messages if m.role in ['user', 'assistant'] %}<start_of_turn>)"
     R"({{ 'user' if m.role == 'user' else 'model' }}{{ '\n' + m.content | trim }})"
     R"({{ '<end_of_turn>\n' }}{% endfor %})"
     R"({% if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %})"},
    {{"<|start_of_role|>", "<|end_of_text|>"},  // Granite 3 and 4
     R"({% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }})"
     R"({{ '<|end_of_text|>\n' }}{% endfor %})"
     R"({% if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %})"},
    {{"<|assistant|>", "<|end|>"},  // Phi-3
     R"({% for m in messages if m.role != 'tool' %})"
     R"({{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %})"
     R"({% if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %})"},
    {{"[SYSTEM_PROMPT]", "[INST]"},  // Mistral Small 3 and later
     R"({{ bos_token }}{% for m in messages %}{% if m.role == 'system' %})"
     R"([SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]{% elif m.role == 'user' %})"
     R"([INST]{{ m.content }}[/INST]{% elif m.role == 'assistant' %})"
     R"({{ m.content + eos_token }}{% endif %}{% endfor %})"},
    {{"[INST]", "[/INST]"},  // Mistral 7B and Llama 2
     R"({{ bos_token }}{% for m in messages %}{% if m.role == 'user' %})"
     R"([INST] {{ m.content }} [/INST]{% elif m.role == 'assistant' %})"
     R"({{ ' ' + m.content + eos_token }}{% endif %}{% endfor %})"},
};

}  // namespace

std::optional<std::string> builtin_template_like(std::string_view go_template) {
  const auto has = [&](std::string_view marker) {
    return go_template.find(marker) != std::string_view::npos;
  };
  for (const Family& family : kFamilies) {
    if (std::ranges::all_of(family.markers, has)) return std::string(family.source);
  }
  return std::nullopt;
}

}  // namespace lockstep
