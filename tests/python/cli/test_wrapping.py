"""Answers on a narrow terminal, from a model that says a given text in small pieces."""

import pytest

from support.scripted import ScriptedModel

COLUMNS = 20
LONG = "one two three four five six seven"
WRAPPED = "one two three four\nfive six seven"
ADDRESS = "https://example.com/a/long/path"


@pytest.fixture
def saying(tmp_path):
    """A model whose answer is the text. Its tokens end inside words, and must all differ."""

    def model(text):
        pieces = [""]
        for character in text:
            if len(pieces[-1]) >= 4 and pieces[-1] not in pieces[:-1]:
                pieces.append("")
            pieces[-1] += character
        pieces[-2:] = ["".join(pieces[-2:])]
        ScriptedModel(pieces).save(tmp_path / "model")
        return tmp_path / "model"

    return model


def shown(child):
    return child.read().replace("\r\n", "\n").replace("\r\x1b[K", "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{LONG}\n\n  - {LONG}", f"{WRAPPED}\n\n  - one two three\nfour five six seven"),
        ("exactly twenty chars fit", "exactly twenty chars\nfit"),
        ("déjà ve\u0301cu, très écrit ici", "déjà ve\u0301cu, très\nécrit ici"),
        ("一二三四五六七八九十百千万", "一二三四五六七八九十\n百千万"),
        ("一二三四五六七八九十。百千", "一二三四五六七八九\n十。百千"),
        (f"see {ADDRESS} for more on it", f"see\n{ADDRESS} for more\non it"),
        (f"```py\n{LONG}  \n```\n{LONG}", f"```py\n{LONG}  \n```\n{WRAPPED}"),
        (f"````\n```\n{LONG}\n````\n{LONG}", f"````\n```\n{LONG}\n````\n{WRAPPED}"),
        (f"```a``` b\n{LONG}", f"```a``` b\n{WRAPPED}"),
        (f"    {LONG}\n| {LONG} |", f"    {LONG}\n| {LONG} |"),
    ],
    ids=[
        "words",
        "full",
        "accents",
        "wide",
        "punctuation",
        "long",
        "fence",
        "nested",
        "inline",
        "indent-and-table",
    ],
)
def test_lines_break_between_words_but_not_in_code(saying, terminal, text, expected):
    assert shown(terminal(saying(text), "Hi", columns=COLUMNS)) == expected + "\n"


def test_a_pipe_and_no_wrap_get_the_text_as_it_is(lockstep, saying, terminal, spawn):
    model = saying(LONG)
    assert shown(terminal(model, "Hi", "--no-wrap", columns=COLUMNS)) == LONG + "\n"
    for redirection, expected in [("| cat", LONG), ("2>/dev/null", WRAPPED)]:
        line = f"{lockstep.path} run {model} Hi {redirection}"
        assert shown(spawn("sh", "-c", line, columns=COLUMNS)) == expected + "\n"


def test_a_chat_keeps_the_answer_unwrapped(lockstep, saying, terminal, tmp_path):
    chat = terminal(saying(LONG), "--session", tmp_path / "talk", columns=COLUMNS)
    chat.expect_exact(">>> ")
    chat.send("Hi\r")
    chat.expect_exact(WRAPPED.replace("\n", "\r\n"))
    chat.expect_exact(">>> ")
    assert LONG.encode() in (tmp_path / "talk").read_bytes()
