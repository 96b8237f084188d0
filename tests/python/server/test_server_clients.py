"""What real agents and clients send: odd histories, tools of other kinds, and loose URLs."""

import base64
import json

import pytest

from support.scripted import JSON_CALLS, ScriptedModel
from support.server import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server, user

PATCH = 'replace "x"\nwith y'
PATCH_CALL = json.dumps({"name": "patch", "arguments": {"input": PATCH}})
CUSTOM_TOOL = {"type": "custom", "name": "patch", "description": "Edits files."}
IMAGE_NOTE = "[An image was left out: this model reads only text.]"

# This template writes tools in full, so that prompts differ where their tools do.
TEMPLATE = JSON_CALLS.replace("' ' + tool.function.name", "tool | tojson")


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return ScriptedModel(["Hello", " there"], TEMPLATE).save(tmp_path_factory.mktemp("greeter"))


@pytest.fixture(scope="module")
def server(build, greeter):
    with Server(build / "lockstep", greeter, "--name", "team/small model") as running:
        yield running


def assert_same_prompt(server, path, body, plain):
    """`body` gives the same tokens as the chat request `plain`, as the prefix cache shows."""
    salt = {"cache_salt": json.dumps(body)[-1000:], "max_tokens": 1, "enable_thinking": True}
    expected = server.post(CHAT, **plain, **salt)["usage"]["prompt_tokens"]
    usage = server.post(path, **body, **salt)["usage"]
    if path == MESSAGES:
        cached = usage["cache_read_input_tokens"]
        total = usage["input_tokens"] + cached
    else:
        name = "prompt_tokens" if path == CHAT else "input_tokens"
        total, cached = usage[name], usage[f"{name}_details"]["cached_tokens"]
    assert (total, cached) == (expected, expected - 1)


def chat_loop(result, name="look", arguments="{}"):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    answer = {"role": "tool", "tool_call_id": "c1", "content": result}
    return {"messages": [*user("Look."), {"role": "assistant", "tool_calls": [call]}, answer]}


def responses_loop(result):
    call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
    answer = {"type": "function_call_output", "call_id": "c1", "output": result}
    return {"input": [*user("Look."), call, answer]}


def messages_loop(result):
    call = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "c1", "content": result}
    return {"messages": [*user("Look."), {"role": "assistant", "content": [call]}, *user([answer])]}


LOOPS = {CHAT: chat_loop, RESPONSES: responses_loop, MESSAGES: messages_loop}


def encoded(data):
    return base64.b64encode(data).decode()


def document(kind, data, media_type="text/plain", **fields):
    source = {"type": kind, "media_type": media_type, "data": data}
    return {"type": "document", "source": source, **fields}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize("path", LOOPS)
def test_half_of_a_surrogate_pair_reads_as_the_replacement_character(server, path):
    sent = "a\ud83c b\udf89 \ud83c\ud83c\udf89 \\ud83c \ud83c"
    read = "a\ufffd b\ufffd \ufffd🎉 \\ud83c \ufffd"
    assert_same_prompt(server, path, LOOPS[path](sent), chat_loop(read))


@pytest.mark.parametrize("arguments", ['{"a": "\\ud83c"}', '{"a": "\ud83c"}', '{"a": "cut', "[1]"])
def test_an_earlier_call_may_have_any_arguments(server, arguments):
    reply = server.post(CHAT, **chat_loop("fine", arguments=arguments))
    assert reply["choices"][0]["message"]["content"] == "Hello there"


FILE_NOTE = "[A file was left out: this model reads only text.]"
TEXT_FILE = {"filename": "a.txt", "file_data": f"data:text/plain;base64,{encoded('é!?'.encode())}"}
SEARCH_RESULT = {"type": "search_result", "title": "T", "source": "S", "content": [text("found")]}


@pytest.mark.parametrize(
    ("path", "part", "read"),
    [
        (CHAT, {"type": "image_url", "image_url": {"url": "data:,"}}, IMAGE_NOTE),
        (RESPONSES, {"type": "input_image", "image_url": "data:,"}, IMAGE_NOTE),
        (MESSAGES, {"type": "image", "source": {"type": "base64", "data": ""}}, IMAGE_NOTE),
        (CHAT, {"type": "file", "file": TEXT_FILE}, "a.txt\né!?"),
        (RESPONSES, {"type": "input_file", **TEXT_FILE}, "a.txt\né!?"),
        (RESPONSES, {"type": "input_file", "file_id": "f"}, FILE_NOTE),
        (MESSAGES, document("text", "words", title="T", context="C"), "T\nC\nwords"),
        (MESSAGES, document("base64", encoded(b"words")), "words"),
        (MESSAGES, document("base64", encoded(b"\xff")), FILE_NOTE),
        (MESSAGES, document("base64", "not base64"), FILE_NOTE),
        (MESSAGES, document("base64", encoded(b"%PDF"), "application/pdf"), FILE_NOTE),
        (MESSAGES, {"type": "document", "source": {"type": "content", "content": "in"}}, "in"),
        (MESSAGES, SEARCH_RESULT, "T\nS\nfound"),
        (MESSAGES, {"type": "tool_reference", "tool_name": "f"}, "[The tool f is available.]"),
        (
            MESSAGES,
            {"type": "novel"},
            "[A part of the type 'novel' was left out: this model reads only text.]",
        ),
    ],
)
def test_any_part_of_a_result_becomes_text(server, path, part, read):
    assert_same_prompt(server, path, LOOPS[path]([text("See:"), part]), chat_loop(f"See:\n{read}"))


def test_an_image_is_refused_only_as_a_plain_question(server):
    question = user([{"type": "image_url", "image_url": {"url": "data:,"}}])
    server.attempt(CHAT, messages=question).assert_refused(400, "messages[0].content[0]")
    later = [{"role": "assistant", "content": "Sorry."}, *user("Never mind.")]
    plain = {"messages": user(IMAGE_NOTE) + later}
    assert_same_prompt(server, CHAT, {"messages": question + later}, plain)


def test_only_a_tool_that_is_offered_lets_an_image_question_through(server):
    for path, key, image, own in [
        (MESSAGES, "messages", "image", {"name": "f", "input_schema": {"type": "object"}}),
        (RESPONSES, "input", "input_image", {"type": "function", "name": "f"}),
    ]:
        body = {key: user([{"type": image}]), "max_tokens": 1}
        tools = [{"type": "web_search_20250305", "name": "search"}]
        server.attempt(path, tools=tools, **body).assert_refused(400, f"{key}[0].content[0]")
        assert server.post(path, tools=[*tools, own], **body)["usage"]["output_tokens"] > 0


def function_tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


def test_a_tool_that_a_message_adds_is_offered_once(server):
    first, second = ({"name": name, "input_schema": {"type": "object"}} for name in "fg")
    blocks = [
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "f"}},
        *[{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": second}}] * 2,
    ]
    lines = "\n".join(f"[The tool {name} is available.]" for name in "fgg")
    body = {"messages": [*user("Go."), {"role": "system", "content": blocks}]}
    plain = {"messages": [*user("Go."), {"role": "system", "content": lines}]}
    body["tools"] = [first | {"defer_loading": True}]
    plain["tools"] = [function_tool("f"), function_tool("g")]
    assert_same_prompt(server, MESSAGES, body, plain)


def test_a_providers_tools_and_items_are_left_out_unless_forced(serve, greeter):
    server = serve(greeter)
    own = {"type": "function", "name": "f", "parameters": {"type": "object"}}
    tools = [{"type": "web_search"}, own, {"type": "image_generation"}]
    items = [{"type": "web_search_call", "id": "w"}, {"type": "compaction"}, *user("Go.")]
    plain = {"messages": user("Go."), "tools": [function_tool("f")]}
    assert_same_prompt(server, RESPONSES, {"input": items, "tools": tools}, plain)
    assert server.post(RESPONSES, input="Go.", tools=tools)["tools"] == [own]
    forced = {"input": "Go.", "tools": tools, "tool_choice": {"type": "web_search"}}
    server.attempt(RESPONSES, **forced).assert_refused(400, "tool_choice", "can be forced")

    search = {"type": "web_search_20250305", "name": "search"}
    body = {"messages": user("Go."), "tools": [search]}
    assert_same_prompt(server, MESSAGES, body, {"messages": user("Go.")})
    forced = body | {"max_tokens": 1, "tool_choice": {"type": "tool", "name": "search"}}
    server.attempt(MESSAGES, **forced).assert_refused(400, "can be forced")
    body["tools"] = [search, {"type": "bash_20250124", "name": "bash"}] * 2
    assert_same_prompt(server, MESSAGES, body, {"messages": user("Go.")})
    kinds = ["web_search", "image_generation", "web_search_20250305", "bash_20250124"]
    kinds += ["web_search_call", "compaction"]
    assert [server.log().count(f"of the type '{kind}'") for kind in kinds] == [1] * len(kinds)


def test_a_custom_tool_is_called_with_plain_text(serve, tmp_path):
    server = serve(ScriptedModel([f"<tool_call>\n{PATCH_CALL}\n</tool_call>"]).save(tmp_path))
    client = server.openai()
    body = {"model": "any", "input": "Edit.", "tools": [CUSTOM_TOOL]}
    for choice in ["auto", {"type": "custom", "name": "patch"}]:
        [call] = client.responses.create(tool_choice=choice, **body).output
        assert (call.type, call.name, call.input) == ("custom_tool_call", "patch", PATCH)
    with client.responses.stream(**body) as stream:
        events = {event.type.removeprefix("response."): event for event in stream}
    assert events["custom_tool_call_input.delta"].delta == PATCH
    assert events["custom_tool_call_input.done"].input == PATCH
    assert events["output_item.done"].item.input == PATCH
    assert events["completed"].response.output[0].id == events["output_item.added"].item.id


def test_a_custom_tool_and_its_calls_reach_the_model_as_a_functions(server):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "a+"}
    items = [
        *user("Look."),
        {"type": "custom_tool_call", "call_id": "c1", "name": "patch", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "done"},
    ]
    argument = {"type": "string", "description": "The tool's whole input, as plain text."}
    function = {
        "name": "patch",
        "description": "Edits files.\nThe input must follow this regex grammar:\na+",
        "parameters": {"type": "object", "properties": {"input": argument}, "required": ["input"]},
    }
    plain = chat_loop("done", "patch", json.dumps({"input": PATCH}))
    plain["tools"] = [{"type": "function", "function": function}]
    body = {"input": items, "tools": [CUSTOM_TOOL | {"format": grammar}]}
    assert_same_prompt(server, RESPONSES, body, plain)


def test_instructions_need_no_input(server):
    plain = {"messages": [{"role": "system", "content": "Work."}]}
    assert_same_prompt(server, RESPONSES, {"instructions": "Work.", "input": []}, plain)


def test_a_streamed_response_fails_with_the_code_of_an_overflow(server):
    body = {"input": "a" * 9000}
    assert server.attempt(RESPONSES, **body).json()["error"]["code"] == "context_length_exceeded"
    last = server.stream(RESPONSES, **body)[-1]
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"


def test_minus_one_lifts_every_default_limit(serve, greeter):
    server = serve(greeter, "--max-tokens", 1)
    assert server.post(COMPLETIONS, prompt="a")["choices"][0]["text"] == "Hello"
    for name in ["max_tokens", "n_predict"]:
        assert server.post(COMPLETIONS, prompt="a", **{name: -1})["choices"][0]["text"] == (
            "Hello there"
        )
    for path, name in [(CHAT, "max_completion_tokens"), (RESPONSES, "max_output_tokens")]:
        reply = server.attempt(path, messages=user("a"), input="a", **{name: -1})
        assert b"Hello there" in reply.body


def test_the_seed_minus_one_is_fixed_unless_a_flag_makes_it_random(serve, greeter):
    def seeds(server, seed):
        return {server.post(COMPLETIONS, prompt="a", seed=seed)["seed"] for _ in range(3)}

    fixed, random = serve(greeter), serve(greeter, "--seed-minus-one-random")
    assert seeds(fixed, -1) == {-1}
    assert fixed.log().count("--seed-minus-one-random") == 1
    assert len(seeds(random, -1)) == 3
    assert seeds(random, -2) == {-2}


@pytest.mark.parametrize(
    "path",
    [
        "/v1//chat/completions",
        "/v1/chat/completions/",
        "/chat/completions",
        "/v1/v1/chat/completions",
        "/v1/chat%2fcompletions?a=b",
    ],
)
def test_a_loose_path_reaches_its_route(server, path):
    reply = server.post(path, messages=user("hi"))
    assert reply["choices"][0]["message"]["content"] == "Hello there"


def test_a_model_is_found_however_its_name_is_escaped(server):
    for name in ["team/small%20model", "team%2Fsmall%20model", "team%2fsmall%20model/"]:
        assert server.send("GET", f"/v1/models/{name}").json()["id"] == "team/small model"
    assert server.send("GET", "/models/").json()["object"] == "list"


def test_a_loose_path_still_needs_the_key(serve, greeter):
    server = serve(greeter, "--api-key", "secret")
    for path in ["/models", "//v1/models/", "/v1/metrics", "/%6detrics", "/health/../metrics"]:
        server.send("GET", path).assert_refused(401)
    server.send("GET", "/page/%2e%2e/metrics").assert_refused(404)
    assert server.send("POST", "/messages/", {}).json()["type"] == "error"  # in Anthropic's shape


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/v1/", "the base URL"),
        ("/openai/v1/chat/completions", "take '/openai' out"),
        ("/v1/chat/completions/chat/completions", "take '/chat/completions' out"),
        ("/V1/Models", "lower case"),
        ("/v1/responses/resp_1", "stores nothing"),
        ("/api/push", "Ollama"),
        ("/page/none.js", "no such file"),
        ("/v1/models/other%ff", "this server has 'team/small model'"),
        ("/v1/audio/speech%00%ff%", "/v1/chat/completions"),
    ],
)
def test_a_404_names_its_cause(server, path, cause):
    server.send("GET", path).assert_refused(404, cause)
