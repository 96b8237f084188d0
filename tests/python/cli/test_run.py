"""What `lockstep run` makes of a prompt, and what the other commands print."""

import datetime
import json
import re
import shlex

import pytest
from transformers import AutoTokenizer

from support.cases import CASES
from support.checkpoints import build_model
from support.gguf_files import FIXTURES

SHORT = ["--max-tokens", 12, "--ignore-eos", "--temperature", 0]
COMMANDS = [
    "run",
    "serve",
    "embed",
    "rerank",
    "score",
    "logits",
    "tokenize",
    "bench",
    "audit",
    "verify",
    "list",
    "ps",
    "pull",
    "info",
    "cache",
    "rm",
    "completion",
    "help",
]


@pytest.fixture
def answer(lockstep, talker):
    """The prompt's length and the answer's tokens, which together tell prompts apart."""

    def run(*words, model=talker, stdin=b""):
        result = lockstep.json("run", model, *words, *SHORT, stdin=stdin)
        return result["prompt_tokens"], result["tokens"]

    return run


@pytest.fixture
def template(tmp_path):
    def write(source):
        (tmp_path / "template.jinja").write_text(source)
        return ["--chat-template", tmp_path / "template.jinja"]

    return write


def test_the_prompt_goes_through_the_chat_template(answer):
    assert answer("Hi") == answer("--raw", "<|start|>user\nHi<|end|><|start|>assistant\n")


def test_a_gguf_file_brings_its_tokenizer_and_template(answer):
    assert answer("Hé, fuzz", model=FIXTURES / "llama-bytes.gguf") == answer("Hé, fuzz")


def test_the_system_message_comes_first(answer):
    text = "<|start|>system\nBe brief<|end|><|start|>user\nHi<|end|><|start|>assistant\n"
    assert answer("Hi", "--system", "Be brief") == answer("--raw", text)


def test_a_special_token_in_a_message_stays_text(answer):
    length = answer("1234567", "--system", "123456789")[0]
    assert answer("<|end|>", "--system", "<|start|>")[0] == length


def test_a_raw_prompt_may_spell_special_tokens(answer):
    assert answer("--raw", "<|start|>a<|end|>")[0] == 3


def test_a_template_file_replaces_the_model_s(answer, template):
    flags = template("Q: {{ messages[0].content }}\nA:")
    assert answer("Hi", *flags) == answer("--raw", "Q: Hi\nA:")


def test_a_template_sees_the_given_variables(answer, template):
    flags = [*template("{{ mood }} {{ n + 1 }}"), "--chat-template-kwargs", '{"mood":"calm","n":1}']
    assert answer("Hi", *flags) == answer("--raw", "calm 2")


def test_the_date_is_today_unless_it_is_pinned(answer, template):
    flags = template("{{ strftime_now('%d %b %Y') }}")
    assert answer("Hi", *flags, "--date", "2024-02-29") == answer("--raw", "29 Feb 2024")
    days = [datetime.date.today()]
    unpinned = answer("Hi", *flags)
    days.append(datetime.date.today())
    assert unpinned in [answer("Hi", *flags, "--date", day) for day in days]


def test_the_prompt_may_come_on_standard_input(answer):
    assert answer(stdin="Two\nlines, é".encode()) == answer("Two\nlines, é")


def test_a_model_without_a_template_continues_the_text_and_says_so(lockstep, own_talker):
    (own_talker / "chat_template.jinja").unlink()
    result = lockstep.attempt("run", own_talker, "Hi", *SHORT)
    assert result.stdout.decode() == lockstep.output("run", own_talker, "--raw", "Hi", *SHORT)
    assert b"no chat template" in result.stderr


def test_a_pipe_gets_the_text_alone(lockstep, talker):
    words = ["run", talker, "long " * 200, "--chunk", 64, *SHORT]
    result = lockstep.attempt(*words)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.decode() == lockstep.json(*words)["text"] + "\n"


def test_json_is_one_line_that_describes_the_answer(lockstep, talker):
    flags = ["--max-tokens", 300, "--ignore-eos", "--temperature", 2, "--seed", 5, "--json"]
    line = lockstep.output("run", talker, "--raw", "Hello", *flags)
    assert line.count("\n") == 1
    result = json.loads(line)
    tokens = result.pop("tokens")
    assert min(result.pop("prompt_seconds"), result.pop("completion_seconds")) >= 0
    assert result.pop("drafted_tokens") >= result.pop("accepted_tokens") >= 0
    assert result == {
        "text": AutoTokenizer.from_pretrained(talker).decode(tokens, skip_special_tokens=True),
        "finish_reason": "max_tokens",
        "seed": 5,
        "prompt_tokens": 5,
        "cached_tokens": 0,
        "computed_tokens": 5 + 300 - 1,  # the last token is sampled, and never run
        "completion_tokens": 300,
    }


@pytest.mark.parametrize("text", ["", "fuzz é\r\n\0", "<|end|>"])
def test_tokenize_prints_a_json_list_and_needs_no_weights(lockstep, own_talker, text):
    (own_talker / "model.safetensors").unlink()
    ids = json.loads(lockstep.output("tokenize", own_talker, stdin=text.encode()))
    assert ids == AutoTokenizer.from_pretrained(own_talker).encode(text)


@pytest.mark.parametrize(
    "text", ["5,6,7", "[5, 6, 7]\n", "5\n6\n7\n", "5 6\t7", "\ufeff[\r\n 5,\r\n 6,\r\n 7\r\n]\r\n"]
)
def test_logits_reads_a_list_of_tokens_from_a_file(lockstep, talker, tmp_path, text):
    (tmp_path / "ids").write_bytes(text.encode())
    from_file = lockstep.logits(talker, [f"@{tmp_path / 'ids'}"])
    assert from_file.shape == (3, 259)
    assert (from_file == lockstep.logits(talker, [5, 6, 7])).all()


def test_bench_reports_its_plan_and_both_speeds(lockstep, talker):
    plan = {"prompt": 40, "generate": 8, "depth": 100, "threads": 1, "isa": "scalar"}
    flags = [word for key, value in plan.items() for word in (f"--{key}", value)]
    figures = lockstep.json("bench", talker, *flags, "--repeat", 1)
    assert {key: figures[key] for key in plan} == plan
    assert figures["prefill_tokens_per_second"] > 0
    assert figures["decode_tokens_per_second"] > 0
    assert 0 < figures["weight_bytes"] + figures["kv_bytes"] < figures["peak_memory_bytes"]


def test_a_profile_counts_the_work_of_each_operation(lockstep, talker):
    config = json.loads((talker / "config.json").read_text())
    flags = ["--prompt", 0, "--generate", 5, "--sequences", 3, "--quant", "q8_0", "--profile"]
    profile = lockstep.json("bench", talker, *flags)["profile"]
    width, decode = config["hidden_size"], profile["decode"]
    mlp = 3 * width * config["intermediate_size"] * config["num_hidden_layers"]
    assert decode["mlp"]["int8_multiply_adds"] == 15 * mlp
    assert decode["head"]["int8_multiply_adds"] == 15 * width * config["vocab_size"]
    assert decode["attention"]["float_multiply_adds"] > 0
    total = decode.pop("total")
    assert sum(part["seconds"] for part in decode.values()) == pytest.approx(total["seconds"])
    assert min(profile["ceilings"].values()) > 0
    assert re.search(r"\nmlp( +[\d.]+%?){5}\n", lockstep.output("bench", talker, *flags))


def test_a_profile_projects_to_more_threads_and_says_that_it_is_one(lockstep, talker):
    words = ["bench", talker, "--prompt", 100, "--generate", 3, "--repeat", 1, "--profile"]
    rows = lockstep.json(*words)["projection"]
    expected = [(name, threads) for threads in (16, 64) for name in ("prefill", "decode")]
    assert [(row["exercise"], row["threads"]) for row in rows] == expected
    assert all(0 < row["serial_seconds"] < row["projected_seconds"] for row in rows)
    assert all(row["tasks"] > row["jobs"] > 0 for row in rows)
    assert "not a measurement" in lockstep.output(*words)
    assert "projection" not in lockstep.json(*words, "--no-projection")


def test_bench_leaves_out_what_it_did_not_measure(lockstep, talker):
    assert lockstep.json("bench", talker, "--prompt", 0)["prefill_tokens_per_second"] is None
    table = lockstep.output("bench", talker, "--prompt", 0)
    assert re.search(r"decode +64 +[\d.]+ tokens/s", table)
    assert "prefill" not in table


@pytest.mark.parametrize("name", ["llama", "llama-tied", "qwen2", "qwen3", "gpt2"])
def test_info_agrees_with_transformers_on_either_format(lockstep, tiny, name):
    model = build_model(CASES[name])
    expected = {
        "architecture": model.config.model_type,
        "parameters": model.num_parameters(),
        "layers": model.config.num_hidden_layers,
        "width": model.config.hidden_size,
        "vocabulary": model.config.vocab_size,
        "tied_head": model.config.tie_word_embeddings,
        "context_tokens": model.config.max_position_embeddings,
    }
    for kind, path in {"safetensors": tiny(name), "GGUF": FIXTURES / f"{name}.gguf"}.items():
        info = lockstep.json("info", path)
        assert {key: info[key] for key in expected} == expected
        assert info["format"] == kind


def test_info_describes_the_model_as_it_would_be_loaded(lockstep, smollm2):
    table = lockstep.output("info", smollm2, "--quant", "q4_0", "--kv", "f32")
    for phrase in ["134.5 million", "30 layers", "Q4_0", "45.0 KiB a token", "49152 tokens"]:
        assert phrase in table


def test_help_lists_every_command(lockstep):
    text = lockstep.output("--help")
    assert re.findall(r"^  (\w+)  ", text, re.MULTILINE) == COMMANDS
    assert "Examples:" in text
    assert lockstep.output() == text


@pytest.mark.parametrize("command", COMMANDS)
def test_help_gives_examples_that_use_real_flags(lockstep, command):
    flags, examples = lockstep.output(command, "--help").split("Examples:\n")
    assert f"lockstep {command} " in examples
    for word in shlex.split(examples):
        assert not word.startswith("--") or f"{word} " in flags


def test_version_names_the_numerics(lockstep):
    assert re.fullmatch(r"lockstep [\d.]+ \(numerics \d+\)\n", lockstep.output("--version"))
