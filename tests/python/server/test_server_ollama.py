"""Ollama's API, through its own client, against what the other routes answer."""

import base64
import json

import numpy as np
import ollama
import pytest

from support.fake_hub import FakeHub
from support.image_files import photo, saved
from support.paths import CALLER, ROOT
from support.server import CHAT, COMPLETIONS, Server, user

BERT = ROOT / "tests/fixtures/encoders/bert.gguf"
OPTIONS = {"seed": 3, "temperature": 0.8, "top_k": 20, "repeat_penalty": 1.2, "num_predict": 12}
SAME = {"seed": 3, "temperature": 0.8, "top_k": 20, "repetition_penalty": 1.2, "max_tokens": 12}


@pytest.fixture(scope="module")
def server(build, talker, viewer, tmp_path_factory):
    caller = {"model": str(CALLER), "temperature": 0, "max-tokens": 400}
    caller["chat-template"] = str(CALLER / "templates/tagged_json.jinja")
    models = {"talker": str(talker), "caller": caller, "viewer": str(viewer), "bert": str(BERT)}
    config = tmp_path_factory.mktemp("config") / "models.json"
    config.write_text(json.dumps({"models": models}))
    with Server(build / "lockstep", None, "--config", config) as running:
        yield running


@pytest.fixture
def client(server):
    return server.ollama()


def openai_choice(server, model, messages, **more):
    return server.post(CHAT, model=model, messages=messages, **SAME, **more)["choices"][0]


def test_chat_gives_the_other_apis_answer_whole_and_streamed(server, client):
    expected = openai_choice(server, "talker", user("hi"), top_logprobs=2)
    asked = {"options": OPTIONS, "logprobs": True, "top_logprobs": 2}
    whole = client.chat("talker:latest", user("hi"), **asked)
    assert (whole.model, whole.done_reason, whole.eval_count) == ("talker:latest", "length", 12)
    assert whole.message.content == expected["message"]["content"]
    logprobs = [entry["logprob"] for entry in expected["logprobs"]["content"]]
    assert [entry.logprob for entry in whole.logprobs] == logprobs

    lines = list(client.chat("talker", user("hi"), stream=True, **asked))
    assert "".join(line.message.content for line in lines) == whole.message.content
    assert [entry.logprob for line in lines for entry in line.logprobs or []] == logprobs
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    unasked = server.attempt("/api/chat", model="talker", messages=user("hi"), options=OPTIONS)
    assert unasked.headers["Content-Type"] == "application/x-ndjson"


def test_generate_takes_a_system_message_raw_text_and_a_context(server, client):
    messages = [{"role": "system", "content": "S"}, *user("hi")]
    first = client.generate("talker", "hi", system="S", options=OPTIONS)
    assert first.response == openai_choice(server, "talker", messages)["message"]["content"]
    assert len(first.context) == first.prompt_eval_count + first.eval_count
    second = client.generate("talker", "more", context=first.context, options=OPTIONS)
    turn = server.post("/tokenize", model="talker", messages=user("more"))["tokens"]
    assert second.context[: second.prompt_eval_count] == first.context + turn

    expected = server.post(COMPLETIONS, model="talker", prompt="hi", **SAME)["choices"][0]["text"]
    assert client.generate("talker", "hi", raw=True, options=OPTIONS).response == expected


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_with_thinking(client, stream):
    def get_weather(city: str, days: int) -> str:
        return {"Paris": "sunny", "Oslo": "rainy"}[city]

    def ask(**more):
        reply = client.chat("caller", messages, tools=[get_weather], stream=stream, **more)
        parts = [line.message for line in (reply if stream else [reply])]
        return {
            "role": "assistant",
            "content": "".join(part.content for part in parts),
            "thinking": "".join(part.thinking or "" for part in parts),
            "tool_calls": [call for part in parts for call in part.tool_calls or []],
        }

    messages = user("weather in Paris and Oslo")
    assert ask(think=False)["thinking"] == ""
    messages.append(ask(think=True))
    assert "step by step" in messages[-1]["thinking"]
    calls = [call.function for call in messages[-1]["tool_calls"]]
    assert [call.arguments for call in calls] == [{"city": c, "days": 1} for c in ("Paris", "Oslo")]
    for call in calls:
        result = get_weather(**call.arguments)
        messages.append({"role": "tool", "tool_name": call.name, "content": result})
    answer = ask()["content"]
    assert "sunny" in answer
    assert "rainy" in answer


def test_format_holds_the_answer_to_json(client):
    schema = {"type": "object", "properties": {"a": {"enum": [7]}}, "required": ["a"]}
    schema["additionalProperties"] = False
    options = {"seed": 1, "num_predict": 200}
    reply = client.chat("talker", user("hi"), format=schema, options=options)
    assert json.loads(reply.message.content) == {"a": 7}
    assert (
        client.generate("talker", "hi", format="json", options=options).response.strip()[0] == "{"
    )


def test_a_picture_comes_before_its_text(server, client):
    picture = saved(photo(), "PNG")
    url = "data:image/png;base64," + base64.b64encode(picture).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "what?"}]
    expected = openai_choice(server, "viewer", user(parts))["message"]["content"]
    messages = [{"role": "user", "content": "what?", "images": [picture]}]
    assert client.chat("viewer", messages, options=OPTIONS).message.content == expected
    assert (
        client.generate("viewer", "what?", images=[picture], options=OPTIONS).response == expected
    )
    with pytest.raises(ollama.ResponseError, match="reads only text"):
        client.chat("talker", messages)
    later = [*messages, {"role": "assistant", "content": "a"}, *user("b")]
    assert client.chat("talker", later, options=OPTIONS).done


def test_embeddings_are_those_of_the_other_api(server, client):
    texts = ["the cat", "a dog"]
    expected = server.post("/v1/embeddings", model="bert", input=texts, normalize=True)
    reply = client.embed("bert", texts)
    assert reply.embeddings == [item["embedding"] for item in expected["data"]]
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]
    [short] = client.embed("bert", texts[0], dimensions=4).embeddings
    assert (len(short), np.linalg.norm(short)) == (4, pytest.approx(1))
    usual = server.post("/v1/embeddings", model="bert", input=texts[0])["data"][0]["embedding"]
    assert client.embeddings("bert", texts[0]).embedding == usual
    with pytest.raises(ollama.ResponseError, match="truncate"):
        client.embed("bert", "the cat " * 2000)
    assert client.embed("bert", "the cat " * 2000, truncate=True).embeddings


def test_models_are_listed_and_shown_without_loading(serve, talker, viewer):
    server = serve(talker, viewer, BERT, "--ctx", 64)
    client = server.ollama()
    names = [model.model for model in client.list().models]
    assert names == [f"{path.name}:latest" for path in (talker, viewer, BERT)]
    abilities = [set(client.show(name).capabilities) for name in names]
    assert abilities == [{"completion", "tools"}, {"completion", "tools", "vision"}, {"embedding"}]
    assert server.post("/api/show", name=names[0])["model_info"]["llama.context_length"] == 64
    assert client.ps().models == []
    client.generate(names[0])
    assert [(model.model, model.context_length) for model in client.ps().models] == [(names[0], 64)]
    version = server.send("GET", "/api/version").json()["version"]
    assert all(part.isdigit() for part in version.split("."))
    assert server.send("HEAD", "/").status == 200


def test_a_seed_of_minus_one_is_random_and_hardware_is_ignored(server):
    def reply(**options):
        body = {"model": "talker", "prompt": "hi", "stream": False}
        return server.post("/api/generate", **body, options=OPTIONS | options)

    assert len({reply(seed=-1)["seed"] for _ in range(3)}) > 1
    harmless = {"num_ctx": 2, "num_gpu": 9, "num_thread": 64, "use_mmap": False, "top_p": None}
    harmless |= {"mirostat": 0, "mirostat_tau": 5, "tfs_z": 1, "repeat_last_n": -1}
    assert reply(**harmless)["response"] == reply()["response"]
    unpenalised = reply(repeat_penalty=1, repeat_last_n=64)["response"]
    assert reply(repeat_last_n=0)["response"] == unpenalised


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"options": {"mirostat": 2}}, 400, "mirostat"),
        ({"options": {"typical_p": 0.5}}, 400, "typical_p"),
        ({"options": {"repeat_penalty": 1.1, "repeat_last_n": 64}}, 400, "repeat_last_n"),
        ({"options": []}, 400, "options"),
        ({"keep_alive": "soon"}, 400, "keep_alive"),
        ({"keep_alive": "5m3"}, 400, "keep_alive"),
        ({"format": "xml"}, 400, "format"),
        ({"template": "{{ .System }}"}, 400, "Go templates"),
        ({"suffix": "b"}, 400, "in the middle"),
        ({"prompt": "a b " * 40000}, 400, "too long"),
        ({"model": "other"}, 404, "model 'other' not found"),
        ({"model": "bert"}, 400, "embeds"),
    ],
)
def test_an_error_is_one_string(server, body, status, cause):
    reply = server.attempt("/api/generate", **{"model": "talker", "prompt": "hi"} | body)
    assert (reply.status, list(reply.json())) == (status, ["error"])
    assert cause in reply.json()["error"]


def test_pull_and_delete_need_a_flag_and_touch_only_the_hubs_cache(
    client, serve, stores, coder, tmp_path, monkeypatch
):
    for change in (client.pull, client.delete):
        with pytest.raises(ollama.ResponseError, match="--allow-pull"):
            change("team/coder")
    manifest = stores.pull_with_ollama("library/small/latest", model=coder)
    (tmp_path / "local/folder").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with FakeHub() as hub:
        hub.publish("team/coder", {"coder-Q8_0.gguf": coder.read_bytes()})
        environment = stores.environment | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": hub.url}
        flags = ["--allow-pull", "--models-dir", coder.parent]
        client = serve(None, *flags, environment=environment).ollama()
        for name in ("llama3", str(coder), "../a/b", "local/folder", f"{hub.url}/team/coder"):
            with pytest.raises(ollama.ResponseError, match="owner/name"):
                client.pull(name)
        assert hub.requests == []
        with pytest.raises(ollama.ResponseError, match="team/none"):
            list(client.pull("team/none", stream=True))
        lines = list(client.pull("hf.co/team/coder:Q8_0", stream=True))
        assert lines[-1].status == client.pull("team/coder:latest").status == "success"
    assert client.generate("team/coder", "a", options=OPTIONS).done

    named = serve("team/coder:Q8_0", "--allow-pull", environment=stores.environment).ollama()
    with pytest.raises(ollama.ResponseError, match="started with"):
        named.delete("team/coder:Q8_0")
    other = serve("team/coder:coder-Q8_0.gguf", "--allow-pull", environment=stores.environment)
    with pytest.raises(ollama.ResponseError, match="would also delete"):
        other.ollama().delete("team/coder:Q8_0")
    for name in ("small", "coder-F32"):
        with pytest.raises(ollama.ResponseError, match="only what was downloaded"):
            client.delete(name)
    assert client.delete("team/coder:Q8_0").status == "success"
    assert [model.model for model in client.list().models] == ["coder-F32:latest", "small:latest"]
    assert not list(stores.hub.glob("models--team--coder"))
    assert manifest.exists()
