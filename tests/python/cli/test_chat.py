"""`lockstep run` on a terminal: the chat, its line editor, Ctrl-C and progress."""

import json
import time

import pytest
from transformers import AutoTokenizer

from support.checkpoints import add_tokenizer
from support.image_files import photo
from support.terminal import ANSWER, READY, SHORT, exit_code, gist, say, type_in

LEFT, UP, HOME, DELETE, BACKSPACE = "\x1b[D", "\x1b[A", "\x01", "\x1b[3~", "\x7f"
ONLY_A = ["--logit-bias", "64=100", "--ignore-eos"]  # the tiny model then says nothing but "a"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"helo{LEFT}l", "hello"),
        (f"cafés{BACKSPACE}{BACKSPACE}è 日本", "cafè 日本"),
        (f"xworld{HOME}{DELETE}hello ", "hello world"),
        ("gcc a.c \\\r  -o a", "gcc a.c \\\n  -o a"),
        ("def f():\r\treturn 1\r\rf()", "def f():\n\treturn 1\n\nf()"),
        ("a line of a long paste\r" * 60 + "end", "a line of a long paste\n" * 60 + "end"),
    ],
    ids=["arrow", "backspace", "home-and-delete", "pasted-slash", "paste", "long-paste"],
)
def test_keys_make_one_message(lockstep, talker, terminal, keys, message):
    expected = json.loads(lockstep.output("run", talker, message, *SHORT))
    assert gist(say(terminal(talker, *SHORT), keys)) == gist(expected)


def test_a_typed_backslash_continues_the_line(lockstep, talker, terminal):
    expected = json.loads(lockstep.output("run", talker, "one\ntwo", *SHORT))
    child = terminal(talker, *SHORT)
    type_in(child, "one\\")
    child.expect_exact("... ")
    child.send("two\r")
    child.expect(ANSWER)
    assert gist(json.loads(child.match[1])) == gist(expected)


def test_history_recalls_a_message_and_clear_starts_over(talker, terminal):
    chat = terminal(talker, "--system", "Be brief", *SHORT)
    first = say(chat, "remember me")
    type_in(chat, "/clear")
    assert gist(say(chat, UP + UP)) == gist(first)


def test_the_second_turn_reuses_the_first_and_equals_a_cold_run(lockstep, smollm2, terminal):
    flags = ["--json", "--max-tokens", 24]
    chat = terminal(smollm2, *flags)
    questions = ["What is the capital of France?", "And of Italy?"]
    first, second = (say(chat, question) for question in questions)
    assert first["cached_tokens"] == 0
    assert second["cached_tokens"] == first["prompt_tokens"] + first["completion_tokens"] - 1

    messages = [
        {"role": "user", "content": questions[0]},
        {"role": "assistant", "content": first["text"]},
        {"role": "user", "content": questions[1]},
    ]
    text = AutoTokenizer.from_pretrained(smollm2).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    assert gist(second) == gist(json.loads(lockstep.output("run", smollm2, "--raw", text, *flags)))


class TestThreeTurns:
    QUESTIONS = ("Tell me a story. " * 12, "And what happened then?", "Why?")
    # Answers in the letters a to y come back as the same tokens in the next prompt.
    LETTERS = tuple(word for token in range(64, 89) for word in ("--logit-bias", f"{token}=100"))
    SAMPLING = ("--json", "--max-tokens", 20, "--temperature", 0.5, "--seed", 1, *LETTERS)

    @pytest.fixture
    def converse(self, tiny, terminal):
        def turns(name, *flags):
            add_tokenizer(tiny(name))
            chat = terminal(tiny(name), *self.SAMPLING, *flags)
            return [say(chat, question) for question in self.QUESTIONS]

        return turns

    @pytest.mark.parametrize("name", ["qwen3_5-bytes", "gemma3-bytes"])
    def test_each_reuses_all_that_was_computed_before(self, converse, name):
        answers = converse(name)
        computed = [answer["prompt_tokens"] + answer["completion_tokens"] - 1 for answer in answers]
        assert [answer["cached_tokens"] for answer in answers] == [0, *computed[:-1]]

    @pytest.mark.parametrize(
        "setup",
        [
            "qwen3_5-bytes --no-prefix-cache",
            "qwen3_5-bytes --snapshot-ram 0",
            "gemma3-bytes --no-prefix-cache",
        ],
    )
    def test_with_nothing_to_reuse_give_the_same_tokens(self, converse, setup):
        name, *flags = setup.split()
        warm, cold = converse(name), converse(name, *flags)
        assert [answer["cached_tokens"] for answer in cold] == [0, 0, 0]
        assert list(map(gist, cold)) == list(map(gist, warm))
        assert all(len(set(answer["tokens"])) > 3 for answer in warm)


def test_ctrl_c_stops_the_answer_and_the_chat_goes_on(talker, terminal):
    chat = terminal(talker, *ONLY_A, "--ctx", 1_000_000)
    for message in ["first", "second"]:
        type_in(chat, message)
        chat.expect_exact(message)
        chat.expect_exact("aaaa")
        chat.sendintr()
    type_in(chat, "/exit")
    assert exit_code(chat) == 0


def test_ctrl_c_discards_the_line_being_typed(lockstep, talker, terminal):
    chat = terminal(talker, *SHORT)
    chat.expect_exact(READY)
    chat.send("mistake")
    chat.expect_exact("mistake")
    time.sleep(0.2)  # a person's pause, in which the editor goes back to reading
    chat.sendintr()
    assert gist(say(chat, "Hi")) == gist(json.loads(lockstep.output("run", talker, "Hi", *SHORT)))


def test_ctrl_c_ends_a_single_answer_with_the_usual_code(talker, terminal):
    child = terminal(talker, "Hi", *ONLY_A, "--ctx", 1_000_000)
    child.expect_exact("aaaa")
    child.sendintr()
    assert exit_code(child) == 130


def test_ctrl_d_leaves_the_chat(talker, terminal):
    chat = terminal(talker)
    chat.expect_exact(READY)
    chat.sendeof()
    assert exit_code(chat) == 0


def test_a_message_that_does_not_fit_is_refused_and_the_chat_goes_on(talker, terminal):
    chat = terminal(talker, "--ctx", 100, *SHORT)
    first = say(chat, "Hi")
    type_in(chat, "long " * 30)
    chat.expect_exact("the context holds 100")
    assert say(chat, "Ho")["cached_tokens"] >= first["prompt_tokens"]


def test_a_long_prompt_shows_progress_and_then_clears_it(talker, terminal):
    child = terminal(talker, "--raw", "long " * 200, "--chunk", 250, "--max-tokens", 4, *ONLY_A)
    # The engine does not wait for the bar, so which of the later steps it shows depends on timing.
    child.expect(r"prompt \[ +\] +0% +0 of 1000 tokens")
    child.expect_exact("\r\x1b[Kaaaa\r\n")
    assert exit_code(child) == 0


def test_the_model_cannot_send_control_codes_to_the_terminal(lockstep, talker, terminal):
    (escape,) = json.loads(lockstep.output("tokenize", talker, stdin=b"\x1b"))
    words = [talker, "Hi", "--logit-bias", f"{escape}=100", "--max-tokens", 3]
    assert lockstep.output("run", *words) == "\x1b\x1b\x1b\n"
    assert terminal(*words).read().endswith("\\x1b\\x1b\\x1b\r\n")


def test_a_picture_goes_with_the_next_message_and_is_encoded_once(
    terminal, lockstep, viewer, tmp_path
):
    path = tmp_path / "my photo.png"
    photo().save(path)
    alone = lockstep.json("run", viewer, "What?", "--image", path, *SHORT[1:])
    child = terminal(viewer, *SHORT)
    type_in(child, f"/image {tmp_path}/absent.png")
    child.expect("lockstep: .*absent.png")
    # The last two are what terminals type for a file that is dropped on them.
    for number, typed in enumerate([str(path), f"'{path}' ", str(path).replace(" ", "\\ ")]):
        type_in(child, f"/image {typed}")
        child.expect_exact("67 by 45")
        answer = say(child, "What?")
        assert gist(answer) == gist(alone)
        assert answer["tower_passes"] == (alone["tower_passes"] if number == 0 else 0)
        later = say(child, "Sure?")
        assert later["tower_passes"] == 0 and later["prompt_tokens"] < answer["prompt_tokens"] + 60
        type_in(child, f"/image {typed}")
        type_in(child, "/clear")
        child.expect_exact("the conversation stays")
        type_in(child, "/clear")
    assert "tower_passes" not in say(child, "What?")
