"""Ollama's clients on real models, and our replies beside those of Ollama itself.

LOCKSTEP_LANGCHAIN names a `python` that has langchain-ollama and NumPy. LOCKSTEP_OLLAMA names
Ollama's program, and that comparison also needs LOCKSTEP_LLAMA_CPP, for its converter.
"""

import io
import json
import os
import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
from PIL import Image

from support.server import Server, user, wait_until

pytestmark = pytest.mark.heavy
GREEDY = {"temperature": 0, "num_predict": 60}
CAPITAL = "What is the capital of France?"
COLOUR = "What color is this image?"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def given(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def red_picture():
    file = io.BytesIO()
    Image.new("RGB", (64, 64), "red").save(file, "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def minilm(hub_model):
    return hub_model("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def server(build, smollm2, smolvlm, minilm, tmp_path_factory):
    models = {"chat": str(smollm2), "embedder": str(minilm)}
    models["viewer"] = {"model": str(smolvlm), "image-tokens": 64}
    if os.environ.get("LOCKSTEP_LANGCHAIN"):  # a smaller model does not choose to call a tool
        models["caller"] = {"model": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "quant": "q8_0"}
    config = tmp_path_factory.mktemp("config") / "models.json"
    config.write_text(json.dumps({"models": models}))
    with Server(build / "lockstep", None, "--config", config) as running:
        yield running


def test_ollamas_package_chats_sees_and_embeds(server):
    client = server.ollama()
    assert "Paris" in client.chat("chat", user(CAPITAL), options=GREEDY).message.content
    seen = client.generate("viewer", COLOUR, images=[red_picture()], options=GREEDY)
    assert "red" in seen.response.lower()
    cat, kitten, tax = np.array(
        client.embed("embedder", ["cat", "kitten", "income tax"]).embeddings
    )
    assert cat @ kitten > cat @ tax + 0.3


LANGCHAIN = """
import base64, json, sys
import ollama
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import ChatOllama, OllamaEmbeddings

url, capital, colour = sys.argv[1:]

def model(name):
    options = {"temperature": 0, "num_predict": 80, "num_thread": 1, "mirostat": 0}
    return ChatOllama(model=name, base_url=url, validate_model_on_init=True, **options)

def get_weather(city: str) -> str:
    "Get the current weather in a city."
    return f"It is 31 degrees in {city}."

picture = "data:image/png;base64," + base64.b64encode(sys.stdin.buffer.read()).decode()
parts = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": colour}]
question = "What is the weather in Lima right now?"
history = [HumanMessage(question)]
caller = model("caller").bind_tools([tool(get_weather)])
history.append(caller.invoke(history))
history.append(tool(get_weather).invoke(history[-1].tool_calls[0]))
messages = [{"role": "user", "content": question}]
plain = ollama.Client(url).chat("caller", messages, tools=[get_weather], options={"temperature": 0})
store = InMemoryVectorStore(OllamaEmbeddings(model="embedder", base_url=url))
store.add_texts(["Income tax is due in April.", "Kittens sleep all day."])
schema = {"title": "City", "type": "object", "required": ["city"]}
schema["properties"] = {"city": {"type": "string"}}
print(json.dumps({
    "chat": "".join(piece.content for piece in model("chat").stream(capital)),
    "picture": model("viewer").invoke([HumanMessage(parts)]).content,
    "calls": [history[1].tool_calls[0]["args"], plain.message.tool_calls[0].function.arguments],
    "after the call": caller.invoke(history).content,
    "found": store.similarity_search("a young cat", 1)[0].page_content,
    "structured": model("caller").with_structured_output(schema).invoke(capital),
}))
"""


def test_langchain_chats_calls_sees_and_retrieves(server):
    command = [given("LOCKSTEP_LANGCHAIN"), "-c", LANGCHAIN, server.url, CAPITAL, COLOUR]
    environment = os.environ | {"LANGSMITH_TRACING": "false"}
    result = subprocess.run(command, input=red_picture(), env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    found = json.loads(result.stdout)
    assert "Paris" in found["chat"]
    assert "red" in found["picture"].lower()
    assert found["calls"] == [{"city": "Lima"}] * 2
    assert "31" in found["after the call"]
    assert found["found"].startswith("Kittens")
    assert found["structured"] == {"city": "Paris"}


def missing_from(ours, theirs, place=""):
    """The fields of Ollama's reply that ours lacks, or has with another type."""
    if type(ours) is not type(theirs):
        return [place]
    if isinstance(theirs, list) and theirs:
        if not ours:
            return [place]
        return [
            gap for end in (0, -1) for gap in missing_from(ours[end], theirs[end], place + "[]")
        ]
    if not isinstance(theirs, dict):
        return []
    if place.endswith(".model_info"):  # which in Ollama also has every setting of the GGUF file
        wanted = ("architecture", "parameter_count", "context_length", "embedding_length")
        theirs = {key: value for key, value in theirs.items() if key.endswith(wanted)}
    return [
        gap for key in theirs for gap in missing_from(ours.get(key), theirs[key], f"{place}.{key}")
    ]


def lines_from(url, path, body):
    request = urllib.request.Request(url + path, body and json.dumps(body).encode())
    try:
        reply = DIRECT.open(request)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        kind = reply.headers.get_content_type()
        return (reply.status, kind), [json.loads(line) for line in reply]


def test_replies_have_the_fields_and_types_of_ollamas(serve, smollm2, minilm, llama_cpp, tmp_path):
    program = given("LOCKSTEP_OLLAMA")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    store = {"OLLAMA_MODELS": str(tmp_path / "store"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    environment = os.environ | store | {"HOME": str(tmp_path), "OLLAMA_HOST": host}
    environment["OLLAMA_NO_CLOUD"] = "1"

    def run(*words):
        return subprocess.run(words, env=environment, capture_output=True).returncode == 0

    short = {"model": "chat", "options": {"temperature": 0, "num_predict": 3}}
    scored = {"logprobs": True, "top_logprobs": 2}
    requests = [
        ("/api/version", None),
        ("/api/tags", None),
        ("/api/show", {"model": "chat"}),
        ("/api/generate", {"model": "chat"}),
        ("/api/chat", {"model": "chat"}),
        *(
            (path, short | prompt | scored | {"stream": stream})
            for path, prompt in [
                ("/api/chat", {"messages": user("Hi")}),
                ("/api/generate", {"prompt": "Hi"}),
            ]
            for stream in (True, False)
        ),
        ("/api/embed", {"model": "embedder", "input": ["a", "b"]}),
        ("/api/embeddings", {"model": "embedder", "prompt": "a"}),
        ("/api/ps", None),
        ("/api/chat", {"model": "chat", "keep_alive": 0}),
        ("/api/chat", {"model": "none"}),
    ]
    with subprocess.Popen([program, "serve"], env=environment, stderr=subprocess.DEVNULL) as theirs:
        try:
            wait_until(lambda: run(program, "list"))
            for name, folder in [("chat", smollm2), ("embedder", minilm)]:
                file = tmp_path / f"{name}.gguf"
                converter = llama_cpp / "convert_hf_to_gguf.py"
                assert run(sys.executable, converter, folder, "--outfile", file, "--outtype", "f16")
                (tmp_path / "Modelfile").write_text(f"FROM {file}\nSYSTEM Be brief.\n")
                assert run(program, "create", name, "-f", tmp_path / "Modelfile")
            ours = serve(None, environment=store)
            for path, body in requests:
                head, expected = lines_from(f"http://{host}", path, body)
                own_head, found = lines_from(ours.url, path, body)
                assert (own_head, missing_from(found, expected)) == (head, []), (path, body)
        finally:
            theirs.terminate()
