"""What an application's tests rely on: equal answers, a pinned date, tool loops and receipts."""

import asyncio
import dataclasses
import datetime
import json
import os
import shutil
import subprocess
import sys
import warnings
from typing import Literal

import lockstep as package
import pydantic
import pytest
from lockstep import Model, ToolCall

from support.paths import CALLER, ROOT
from support.server import CHAT, user

SAMPLED = {"temperature": 1.5, "max_tokens": 12, "ignore_eos": True}
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [
    {"type": "function", "function": {"name": "get_weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "get_time"}},
]


@pytest.fixture(scope="module")
def model(hybrid_talker):
    return Model(hybrid_talker, threads=1, ctx=1 << 20)


@pytest.fixture(scope="module")
def caller():
    return Model(CALLER, threads=1)


def test_equality_is_about_the_answer(model):
    cold, warm = (model.chat("equal " * 20, seed=1, **SAMPLED) for _ in range(2))
    assert warm.cached_tokens > cold.cached_tokens
    assert cold == warm != model.chat("equal " * 20, seed=2, **SAMPLED)
    assert model.chat("greedy", max_tokens=4) == model.chat("greedy", max_tokens=4)


def test_the_date_can_be_pinned_and_an_unpinned_one_warns_once(talker, lockstep, tmp_path):
    template = tmp_path / "dated.jinja"
    template.write_text("{{ today or strftime_now('%d %b %Y %H') }} {{ messages[0].content }}")
    dated = Model(talker, chat_template=template)
    assert dated.render("a", date="2024-02-29") == "29 Feb 2024 00 a"
    assert dated.render("a", date=datetime.datetime(2024, 2, 29, 13)) == "29 Feb 2024 13 a"
    flags = ["--chat-template", template, "--date", "2024-02-29", "--max-tokens", 8]
    expected = lockstep.json("run", talker, "a", *flags)["tokens"]
    with warnings.catch_warnings(action="error"):
        assert dated.chat("a", date=datetime.date(2024, 2, 29), max_tokens=8).tokens == expected
        pinned = Model(talker, chat_template=template, date="2024-02-29")
        assert pinned.chat("a", max_tokens=8).tokens == expected
        dated.chat("a", chat_template_kwargs={"today": "Monday"}, max_tokens=1)
    with pytest.warns(package.UnpinnedDateWarning) as seen:
        dated.chat(["a", "b"], max_tokens=1)
        dated.chat("c", max_tokens=1)
    assert [warning.filename for warning in seen] == [__file__]


def test_a_tool_loop_sends_the_message_back_and_equals_the_server_s(caller, serve):
    messages = user("weather in Paris and Oslo")
    first = caller.chat(messages, tools=TOOLS)
    assert first.tool_calls[0] == ToolCall("get_weather", {"city": "Paris", "days": 1})
    assert len({call.id for call in first.tool_calls}) == 2
    assert caller.chat(messages, tools=TOOLS).message == first.message
    messages += [first.message, *map(ToolCall.result, first.tool_calls, ["sunny", "rainy"])]
    second = caller.chat(messages, tools=TOOLS)
    assert second.text == "It is sunny and rainy."
    reply = (
        serve(CALLER)
        .openai()
        .chat.completions.create(model="", messages=messages, tools=TOOLS, temperature=0)
    )
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == (
        second.text,
        second.prompt_tokens,
    )


def test_a_tool_can_be_chosen_by_name(caller):
    for choice in "get_time", {"type": "function", "function": {"name": "get_time"}}:
        answer = caller.chat("weather in Oslo", tools=TOOLS, tool_choice=choice, max_tokens=200)
        assert {call.name for call in answer.tool_calls} == {"get_time"}
    with pytest.raises(package.InvalidArgumentError, match="tool_choice"):
        caller.chat("hello", tools=TOOLS, tool_choice="any")


def test_system_and_rendering_are_the_server_s(caller, serve):
    messages = [{"role": "system", "content": "Be brief."}, *user("hello")]
    expected = serve(CALLER).post("/apply-template", messages=messages, tools=TOOLS)["prompt"]
    assert caller.render("hello", system="Be brief.", tools=TOOLS) == expected
    assert caller.chat("hello", system="Be brief.").prompt_ids == caller.chat(messages).prompt_ids
    assert caller.render("hello", add_generation_prompt=False).endswith("hello<|end|>")
    with pytest.raises(package.InvalidArgumentError, match="already"):
        caller.chat(messages, system="Another")


def test_choices_are_the_server_s_and_each_prompt_may_have_a_seed(model, hybrid_talker, serve):
    reply = serve(hybrid_talker).post(CHAT, messages=user("a"), n=3, seed=5, **SAMPLED)
    choices = model.chat("a", n=3, seed=5, **SAMPLED)
    assert [each.text for each in choices] == [
        each["message"]["content"] for each in reply["choices"]
    ]
    assert len({each.text for each in choices}) == 3
    unseeded = model.generate("a", n=2, **SAMPLED)
    assert model.generate("a", n=2, seed=unseeded[1].seed, **SAMPLED) == unseeded
    alone = [model.chat(text, n=2, seed=seed, **SAMPLED) for text, seed in (("a", 5), ("b", 6))]
    assert model.chat(["a", "b"], n=2, seed=[5, 6], **SAMPLED) == alone
    with pytest.raises(package.InvalidArgumentError, match="2 prompts"):
        model.chat(["a", "b"], seed=[1])


def test_a_last_message_is_continued_as_on_the_server(caller, serve):
    messages = [*user("hello"), {"role": "assistant", "content": "Hello"}]
    answer = caller.chat(messages, continue_final_message=True)
    reply = serve(CALLER).post(CHAT, messages=messages, continue_final_message=True, temperature=0)
    assert answer.text == reply["choices"][0]["message"]["content"] == " there!"
    assert answer.message == {"role": "assistant", "content": "Hello there!"}
    with pytest.raises(package.InvalidArgumentError, match="continue_final_message"):
        caller.chat("hello", continue_final_message=True)


def test_async_calls_and_streams_give_the_same_answers_and_can_be_cancelled(model):
    prompts = [f"prompt {index}" for index in range(40)]
    expected = model.chat(prompts, seed=1, **SAMPLED)

    async def main():
        endless = await model.agenerate("a", ignore_eos=True, stream=True)
        waiter = asyncio.create_task(endless.aresult())
        assert (
            await asyncio.gather(*(model.achat(p, seed=1, **SAMPLED) for p in prompts)) == expected
        )
        assert await model.achat(prompts, seed=1, **SAMPLED) == expected
        async with await model.achat(prompts[0], stream=True, seed=1, **SAMPLED) as stream:
            assert "".join([piece async for piece in stream]) == expected[0].text
        waiter.cancel()
        await asyncio.wait([waiter])
        assert endless.result().finish_reason == "cancelled"

    asyncio.run(main())


class Part(pydantic.BaseModel):
    is_new: bool


class Order(pydantic.BaseModel):
    colour: Literal["red", "blue"]
    part: Part


def test_a_pydantic_class_is_a_schema_with_a_parsed_result(model):
    answer = model.chat("a", schema=Order, max_tokens=300)
    assert isinstance(answer.parsed.part, Part)
    plain = model.chat("a", schema=Order.model_json_schema(), max_tokens=300)
    assert plain == answer and plain.parsed == answer.parsed.model_dump()
    assert json.loads(json.dumps(dataclasses.asdict(answer)))["text"] == answer.text
    assert model.chat("a", max_tokens=1).parsed is None
    with pytest.raises(package.LimitError, match="max_tokens"):
        _ = model.generate("a", schema=Order, max_tokens=2).parsed


@pytest.mark.parametrize(
    ("options", "phrase", "is_mistyped"),
    [
        ({"max_tokens": "many"}, "max_tokens", True),
        ({"max_tokens": 1.5}, "max_tokens", True),
        ({"max_tokens": -1}, "max_tokens", False),
        ({"top_p": 2}, "top_p", False),
        ({"top_p": [1]}, "top_p", True),
        ({"repetition_penalty": 0}, "repetition_penalty", False),
        ({"logit_bias": [1]}, "logit_bias", True),
        ({"stop_token_ids": ["a"]}, "stop_token_ids", True),
        ({"ignore_eos": "perhaps"}, "ignore_eos", True),
        ({"seed": 0.5}, "seed", True),
        ({"max_new_tokens": 1}, "max_tokens", False),
        ({"date": "soon"}, "date", False),
        ({"date": 5}, "date", True),
        ({"n": "2"}, "n should", True),
        ({"system": 5}, "system", True),
        ({"schema": int}, "schema", True),
        ({"schema": "x"}, "schema", True),
        ({"tools": "x"}, "tools", True),
        ({"chat_template_kwargs": [1]}, "chat_template_kwargs", True),
        ({"sytem": "x"}, "system", False),
    ],
)
def test_errors_name_python_s_arguments(model, options, phrase, is_mistyped):
    with pytest.raises(package.InvalidArgumentError, match=phrase) as raised:
        model.chat("a", **options)
    assert "--" not in str(raised.value) and "top-" not in str(raised.value)
    assert isinstance(raised.value, TypeError) == is_mistyped


def test_engine_flags_too_and_what_was_accepted_still_is(model, talker):
    with pytest.raises(TypeError, match="^cache_ram"):
        Model(talker, cache_ram=[1])
    with pytest.raises(package.LimitError, match=r"[^-]ctx"):
        Model(talker, ctx=4).chat("Hello")
    with pytest.raises(package.InvalidArgumentError, match="'--top-k'"):
        model.chat("a", top_k="--top-k")
    for messages in [5], [{"role": "user", "content": 5}]:
        with pytest.raises(TypeError, match=r"messages\[0\]"):
            model.chat(messages)
    as_text = {"temperature": "1.5", "max_tokens": "12", "ignore_eos": 1, "seed": "1"}
    assert model.chat("a", **as_text) == model.chat("a", seed=1, **SAMPLED)


def test_receipts_go_between_python_and_the_command(lockstep, talker):
    writer = Model(talker, quant="q8_0")
    answer = writer.chat("a", receipt=True, **SAMPLED)
    assert writer.chat("a", max_tokens=1).receipt is None
    lockstep.output("verify", talker, "-", stdin=json.dumps(answer.receipt).encode())
    assert Model(talker).verify(answer.receipt).verdict == "other_model"
    checker = Model(talker, isa="scalar", **package.receipt_settings(answer.receipt))
    forged = answer.receipt | {"tokens": answer.tokens[:2] + [answer.tokens[2] ^ 1]}
    honest, caught = checker.verify_all([json.dumps(answer.receipt), forged])
    assert honest and not caught and caught.position == 2
    with pytest.raises(package.CorruptError, match="cache_dir"):
        package.receipt_settings(answer.receipt | {"settings": {"cache_dir": "/"}})
    with pytest.raises(TypeError, match="receipt=True"):
        checker.verify(None)


def test_the_example_passes_fails_on_a_change_and_updates(smollm2, tmp_path):
    folder = shutil.copytree(ROOT / "examples/stored_answers", tmp_path / "example")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}

    def outcome(*flags):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags]
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True
        ).stdout

    assert "2 passed" in outcome()
    application = folder / "triage.py"
    application.write_text(application.read_text().replace("one short sentence", "a haiku"))
    assert "1 failed, 1 passed" in outcome()
    assert "2 passed" in outcome("--update-answers")
    assert "2 passed" in outcome()
