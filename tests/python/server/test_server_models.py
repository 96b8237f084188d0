"""One server with several models: what it offers, and when they come and go."""

import json
import os
import shutil
import subprocess

import pytest

from support.model_stores import GO_CHATML, write_coder
from support.paths import ROOT
from support.server import CHAT, COMPLETIONS, MESSAGES, user, wait_until

BERT = ROOT / "tests/fixtures/encoders/bert.gguf"
SEEDED = {"seed": 1, "max_tokens": 8, "logprobs": 1}


def offered(server):
    return [model["id"] for model in server.send("GET", "/v1/models").json()["data"]]


def complete(server, model, prompt="hello"):
    return server.post(COMPLETIONS, model=model, prompt=prompt, **SEEDED)


def prompt_of(server, model, messages):
    return server.post("/apply-template", model=model, messages=messages)["prompt"]


@pytest.fixture
def run(build, stores):
    def attempt(*words):
        command = [build / "lockstep", *map(str, words)]
        environment = os.environ | stores.environment
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return attempt


@pytest.fixture
def folder(tmp_path):
    """With three models of one size."""
    (tmp_path / "models").mkdir()
    for seed, name in enumerate("abc"):
        write_coder(tmp_path / "models" / f"{name}.gguf", seed)
    return tmp_path / "models"


@pytest.fixture
def host(serve, stores):
    return lambda *flags: serve(None, *flags, environment=stores.environment)


def test_with_no_model_it_offers_all_that_are_here(host, run, stores, talker, coder, tmp_path):
    stores.download("team/talker", talker)
    stores.download("team/coder-GGUF", {"coder-Q8_0.gguf": coder})
    stores.pull_with_ollama("library/small/latest", model=coder, template=GO_CHATML)
    stores.pull_with_ollama("team/embedder/v1", model=BERT)
    shelf = tmp_path / "shelf"
    shutil.copytree(talker, shelf / "owner/folder")
    shutil.copy(coder, shelf / "file.gguf")
    (shelf / "broken.gguf").write_bytes(b"GGUF")

    server = host("--models-dir", shelf)
    names = ["file", "owner/folder", "team/coder-GGUF:Q8_0", "team/talker"]
    names += ["small:latest", "team/embedder:v1"]
    assert offered(server) == offered(server) == names
    assert server.log().count("broken is left out") == 1
    assert server.loaded() == []
    listed = json.loads(run("list", "--json", "--models-dir", shelf).stdout)
    assert [model["name"] for model in listed] == names
    assert "team/embedder:v1 ollama" in " ".join(run("list").stdout.split())
    assert run("list", "--names").stdout.split() == names[2:4]

    same = [
        "file",
        "file.gguf",
        "FILE:latest",
        "small",
        "team/coder-GGUF",
        "hf.co/team/coder-GGUF:q8_0",
    ]
    assert len({json.dumps(complete(server, name)["choices"]) for name in same}) == 1
    assert complete(server, "small")["model"] == "small:latest"
    assert server.post("/v1/embeddings", model="team/embedder:v1", input="a")["data"]
    greedy = {"messages": user("a"), "max_tokens": 2, "temperature": 0}  # a draw may have no text
    assert server.post(MESSAGES, model="team/talker", **greedy)["content"]
    assert run("run", "small", "hello", "--max-tokens", 2).returncode == 0
    assert "small:latest" in run("ps", "--url", server.url).stdout

    stores.download("team/late", talker)
    assert complete(server, "team/late")["choices"] == complete(server, "team/talker")["choices"]


def test_each_model_answers_as_it_does_alone(host, serve, folder):
    server = host("--models-dir", folder)
    answers = [complete(server, name) for name in "ab"]
    assert answers[0]["choices"] != answers[1]["choices"]
    for name, answer in zip("ab", answers, strict=True):
        alone = complete(serve(folder / f"{name}.gguf"), "any name")
        for key in ("choices", "system_fingerprint"):
            assert answer[key] == alone[key]


def test_a_request_can_name_only_what_is_offered(serve, stores, folder):
    stores.download("team/other", {"other.gguf": folder / "c.gguf"})
    server = serve(folder / "a.gguf", folder / "b.gguf", environment=stores.environment)
    assert offered(server) == ["a.gguf", "b.gguf"]
    for name in (folder / "c.gguf", folder / "a.gguf", "../models/c.gguf", "team/other", "c"):
        reply = server.attempt(COMPLETIONS, model=str(name), prompt="a")
        reply.assert_refused(404, "not found", "a.gguf, b.gguf")
    server.attempt(COMPLETIONS, prompt="a").assert_refused(400, "`model`", "a.gguf, b.gguf")
    server.attempt("/v1/embeddings", model="a.gguf", input="a").assert_refused(
        400, "generates text"
    )
    assert server.loaded() == []


def test_a_manifest_cannot_point_outside_its_store(host, stores, coder):
    manifest = stores.pull_with_ollama("library/sly/latest", model=coder)
    document = json.loads(manifest.read_text())
    document["layers"][0]["digest"] = f"sha256:x/../../../../../../../..{coder}"
    manifest.write_text(json.dumps(document))
    (stores.ollama / "blobs/sha256-x").mkdir()
    stores.pull_with_ollama("library/tuned/latest", model=coder, adapter="weights")
    server = host()
    assert offered(server) == []
    assert "sly:latest is left out: expected a SHA-256 digest" in server.log()
    assert "tuned:latest is left out: Lockstep does not apply a Modelfile's adapter" in server.log()


FAMILIES = {
    "<|im_start|> <|im_end|>": "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
    "<|im_start|>assistant\n",
    "<|im_start|> </think>": "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n"
    "<|im_start|>assistant\n",
    "<|im_start|> <|im_sep|>": "<|im_start|>system<|im_sep|>S<|im_end|><|im_start|>user<|im_sep|>U"
    "<|im_end|><|im_start|>assistant<|im_sep|>",
    "<|start_header_id|> <|eot_id|>": "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "<start_of_turn> <end_of_turn>": "<s><start_of_turn>user\nS\n\nU<end_of_turn>\n"
    "<start_of_turn>model\n",
    "<|start_of_role|> <|end_of_text|>": "<|start_of_role|>system<|end_of_role|>S<|end_of_text|>\n"
    "<|start_of_role|>user<|end_of_role|>U<|end_of_text|>\n"
    "<|start_of_role|>assistant<|end_of_role|>",
    "<|assistant|> <|end|>": "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\n",
    "[SYSTEM_PROMPT] [INST]": "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]U[/INST]",
    "[INST] [/INST]": "<s>[INST] S\n\nU [/INST]",
}


def test_a_go_template_gets_its_familys_or_an_error_that_names_the_flag(host, stores, coder):
    for index, markers in enumerate([*FAMILIES, "### Unheard of"]):
        template = f"{{{{ range .Messages }}}}{markers}{{{{ end }}}}"
        stores.pull_with_ollama(f"library/m/{index}", model=coder, template=template, system="S")
    server = host()
    for index, expected in enumerate(FAMILIES.values()):
        assert prompt_of(server, f"m:{index}", user("U")) == expected
    unknown = f"m:{len(FAMILIES)}"
    server.attempt(CHAT, model=unknown, messages=user("U")).assert_refused(400, "--chat-template")
    reply = server.attempt("/api/generate", model=unknown, prompt="U")
    assert "--chat-template" in reply.json()["error"]


def test_a_modelfiles_settings_apply_below_flags_and_requests(host, serve, stores, coder):
    parameters = json.dumps({"temperature": 0.3, "top_k": 5, "num_predict": 3, "num_ctx": 2})
    parts = {"model": coder, "template": GO_CHATML, "system": "S", "params": parameters}
    stores.pull_with_ollama("library/small/latest", **parts)
    for server in (
        host("--top-k", 7),
        serve("small", "--top-k", 7, environment=stores.environment),
    ):
        defaults = server.send("GET", "/v1/models/small:latest").json()["defaults"]
        assert [defaults[key] for key in ("temperature", "top_k", "max_tokens")] == [0.3, 7, 3]
        own = [{"role": "system", "content": "mine"}, *user("U")]
        assert "system\nS<" in prompt_of(server, "small", user("U"))
        assert "system\nS<" not in prompt_of(server, "small", own)


def test_run_follows_a_modelfile_as_it_does_the_same_flags(run, stores, coder, tmp_path):
    parameters = json.dumps({"temperature": 0.3, "seed": 4, "num_predict": 3})
    parts = {"model": coder, "template": GO_CHATML}
    stores.pull_with_ollama("library/plain/latest", **parts)
    stores.pull_with_ollama("library/tuned/latest", **parts, system="S", params=parameters)
    flags = ["--temperature", 0.3, "--seed", 4, "--max-tokens", 3]

    def receipts(*words):
        result = run("run", *words, "--receipt", tmp_path / "receipt.json")
        assert result.returncode == 0, result.stderr
        text = (tmp_path / "receipt.json").read_text()
        (tmp_path / "receipt.json").unlink()
        return text

    assert receipts("tuned", "U") == receipts("plain", "U", *flags, "--system", "S")
    assert receipts("tuned", "U") != receipts("plain", "U", *flags)
    for more in (["--system", "mine"], ["--raw"]):
        assert receipts("tuned", "U", *more) == receipts("plain", "U", *flags, *more)
    assert len(json.loads(receipts("tuned", "U", "--max-tokens", 1))["tokens"]) == 1

    system = [{"role": "system", "content": "S"}, *user("U")]
    own = {"messages": [{"role": "system", "content": "mine"}, *user("U")]}
    for name, lines in {
        "bare": [{"prompt": "U"}, {"messages": user("U")}, {"body": {"input": "U"}}, own],
        "whole": [
            {"prompt": "U", "system": "S"},
            {"messages": system},
            {"body": {"input": system}},
            own,
        ],
    }.items():
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert receipts("tuned", "--batch", tmp_path / "bare") == receipts(
        "plain", "--batch", tmp_path / "whole", *flags
    )

    for model, more in (("plain", flags), ("tuned", [])):
        assert run("run", model, "U", *more, "--session", tmp_path / "chat").returncode == 0


def test_a_config_file_gives_aliases_and_settings(host, serve, folder):
    exact = {"model": "a.gguf", "aliases": ["gpt-4o"], "kv": "f32", "stop": ["x", "y"], "top_k": 2}
    config = folder / "models.json"
    config.write_text(json.dumps({"models": {"exact": exact, "plain": "a.gguf"}}), "utf-8-sig")
    server = host("--config", config, "--top-k", 3)
    assert offered(server) == ["exact", "plain"]
    for name, flags in [
        ("gpt-4o", ["--kv", "f32", "--stop", "x", "--stop", "y", "--top-k", 2]),
        ("plain", ["--top-k", 3]),
    ]:
        found, alone = complete(server, name), complete(serve(folder / "a.gguf", *flags), name)
        for key in ("choices", "system_fingerprint"):
            assert found[key] == alone[key]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"models": {"m": {"model": "a.gguf", "qaunt": "q8_0"}}}', "no setting 'qaunt'"),
        ('{"models": {"m": {"model": "a.gguf", "quant": "q9"}}}', "'m': --quant"),
        ('{"models": {"m": "a.gguf", "m": "b.gguf"}}', "two models are called 'm'"),
        ('{"models": {"m": "a.gguf", "n": {"model": "b.gguf", "alias": "M"}}}', "two models"),
        ('{"models": {"m": "a.gguf",}}', "comma"),
        ('{"models": {"m": {"model": "a.gguf", "mmproj": "b.gguf"}}}', "--mmproj"),
        ('{"m": "a.gguf"}', 'expected only "models"'),
        ('{"models": {"m": "none.gguf"}}', "none.gguf"),
    ],
)
def test_a_bad_config_file_is_refused_with_its_cause(run, folder, text, cause):
    (folder / "models.json").write_text(text)
    result = run("serve", "--config", folder / "models.json", "--port", 0)
    assert result.returncode != 0
    assert cause in result.stderr


def room_for(count, host, folder):
    server = host("--models-dir", folder)
    complete(server, "a")
    return count * server.send("GET", "/api/ps").json()["models"][0]["size"]


def test_the_least_recently_used_leaves_when_memory_is_short(host, folder):
    server = host("--models-dir", folder, "--models-ram", room_for(2, host, folder))
    for name in "abac":
        complete(server, name)
    assert server.loaded() == ["a:latest", "c:latest"]
    assert server.log().count("loaded in") == 3
    assert server.wait_until_idle()["computed_tokens_total"] >= 3 * len("hello")


def test_with_a_store_a_conversation_resumes_when_its_model_returns(host, folder, tmp_path):
    flags = ["--models-ram", room_for(1, host, folder), "--cache-dir", tmp_path / "state"]
    server = host("--models-dir", folder, *flags)
    prompt = "a long conversation. " * 30
    first = complete(server, "a", prompt)
    complete(server, "b", prompt)
    assert server.loaded() == ["b:latest"]
    again = complete(server, "a", prompt)
    assert again["choices"] == first["choices"]
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] > 500


def test_an_idle_model_leaves_unless_it_is_told_to_stay(host, folder):
    server = host("--models-dir", folder, "--unload-after", 1)
    assert server.post("/api/generate", model="a", keep_alive=-1)["done_reason"] == "load"
    complete(server, "a")
    complete(server, "b")
    wait_until(lambda: "b: unloaded, since it was idle" in server.log())
    assert server.loaded() == ["a:latest"]
    assert server.post("/api/chat", model="a", keep_alive="0s")["done_reason"] == "unload"
    assert server.post("/api/chat", model="c", keep_alive=0)["done_reason"] == "unload"
    assert server.loaded() == []
    assert "c: loaded" not in server.log()


def test_a_model_that_cannot_load_fails_only_its_own_requests(host, folder):
    server = host("--models-dir", folder)
    good, times = (folder / "a.gguf").read_bytes(), (folder / "a.gguf").stat()
    (folder / "a.gguf").write_bytes(bytes(len(good)))
    os.utime(folder / "a.gguf", ns=(times.st_atime_ns, times.st_mtime_ns))
    reply = server.attempt(COMPLETIONS, model="a", prompt="a")
    reply.assert_refused(500, "a cannot be loaded")
    assert str(folder).encode() not in reply.body
    complete(server, "b")
    (folder / "a.gguf").write_bytes(good)
    complete(server, "a")

    small = host("--models-dir", folder, "--models-ram", "1K")
    small.attempt(COMPLETIONS, model="a", prompt="a").assert_refused(500, "--models-ram is 1.0 KiB")


def test_props_describe_the_model_that_the_query_names(host, serve, folder, talker):
    server = host("--models-dir", folder, "--ctx", 100)
    assert server.send("GET", "/props").json()["role"] == "router"
    properties = server.send("GET", "/props?autoload=true&model=b").json()
    assert properties["default_generation_settings"]["n_ctx"] == 100
    assert properties["model_alias"] == "b"
    assert server.send("GET", "/v1/models/a").json()["max_model_len"] == 100
    assert server.loaded() == []
    alone = serve(talker).send("GET", "/props").json()
    assert alone["chat_template"].strip() == (talker / "chat_template.jinja").read_text()


def test_files_that_change_are_looked_at_again(host, serve, folder, talker):
    weights = shutil.copytree(talker, folder / "copying") / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:1000])
    found, named = host("--models-dir", folder), serve(folder / "a.gguf", folder / "b.gguf")
    assert "copying" not in offered(found)
    weights.write_bytes(whole)
    complete(found, "copying")

    for server in (found, named):
        complete(server, "a.gguf")
    shutil.copy(folder / "b.gguf", folder / "a.gguf")
    for server in (found, named):
        assert complete(server, "a.gguf")["choices"] == complete(server, "b.gguf")["choices"]
        assert len(set(server.loaded())) == len(server.loaded())


def test_an_embedder_keeps_within_the_limit_too(host, folder):
    shutil.copy(BERT, folder)
    roomy = host("--models-dir", folder)
    expected = roomy.post("/api/embed", model="bert", input="a cat")["embeddings"]
    needed = roomy.send("GET", "/api/ps").json()["models"][0]["size"]
    tight = host("--models-dir", folder, "--models-ram", needed - 1000)
    assert tight.post("/api/embed", model="bert", input="a cat")["embeddings"] == expected
    tiny = host("--models-dir", folder, "--models-ram", "1K")
    assert "--models-ram" in tiny.attempt("/api/embed", model="bert", input="a").json()["error"]
    assert tiny.post("/api/show", model="bert")["capabilities"] == ["embedding"]
