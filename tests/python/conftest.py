"""Fixtures that locate the build, the optional test data and the real models."""

import contextlib
import functools
import os
import shutil
from pathlib import Path

import pytest

from support.installing import run
from support.paths import ROOT

pytest.register_assert_rewrite(
    "support.page", "support.program", "support.proposals", "support.server"
)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "hub_model" in item.fixturenames:
            item.add_marker("hub")


@pytest.fixture(scope="session")
def build():
    """The folder with `lockstep` and the drivers from tests/tools."""
    return Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build" / "release"))


@pytest.fixture(scope="session")
def installed(build, tmp_path_factory):
    """The prefix of an installation that has since been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="session")
def test_data():
    """Third-party chat templates and vocabularies, which are not part of the project."""
    folder = os.environ.get("LOCKSTEP_TEST_DATA")
    if not folder:
        pytest.skip("LOCKSTEP_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def hub_model():
    """Maps a hub id to a local folder, fetched by the reference client."""
    from huggingface_hub import snapshot_download

    def fetch(name):
        patterns = ["*.json", "model.safetensors"]
        others = ["onnx/*", "openvino/*", "runs/*", "coreml/*"]
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=others))

    return fetch


@pytest.fixture(scope="session")
def lockstep(build, tmp_path_factory):
    from support.program import Program

    return Program(build / "lockstep", tmp_path_factory.mktemp("program"))


@pytest.fixture
def serve(build):
    """Starts a server for one test, given the model and flags. It must exit cleanly afterwards."""
    from support.server import Server

    with contextlib.ExitStack() as servers:
        yield lambda *words, **options: servers.enter_context(
            Server(build / "lockstep", *words, **options)
        )


@pytest.fixture(scope="session")
def smollm2(hub_model):
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def smolvlm(hub_model):
    return hub_model("HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.fixture(scope="session")
def llama_cpp():
    """A llama.cpp checkout, built in its folder `build`."""
    folder = os.environ.get("LOCKSTEP_LLAMA_CPP")
    if not folder:
        pytest.skip("LOCKSTEP_LLAMA_CPP is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Maps a case's name to its float32 checkpoint, which tests must not change."""
    from support import ricursive
    from support.checkpoints import saved_checkpoint

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp(name)
        if name in ricursive.CASES:
            ricursive.save(name, folder)
        else:
            shutil.copytree(saved_checkpoint(name), folder, dirs_exist_ok=True)
        return folder

    return save


@pytest.fixture(scope="session")
def talker(tiny):
    """A tiny checkpoint with a tokenizer and a chat template, which tests must not change."""
    from support.checkpoints import add_tokenizer

    add_tokenizer(tiny("llama-bytes"))
    return tiny("llama-bytes")


@pytest.fixture(scope="session")
def hybrid_talker(tiny):
    """The same, with recurrent layers."""
    from support.checkpoints import add_tokenizer

    add_tokenizer(tiny("qwen3_5-bytes"))
    return tiny("qwen3_5-bytes")


@pytest.fixture(scope="session")
def viewer():
    """A tiny checkpoint that also reads images, which tests must not change."""
    from support.vision import saved_vision_model

    return saved_vision_model("idefics3")


@pytest.fixture(scope="session")
def encoder():
    """Maps the name of a tiny embedding model or reranker to its folder, which must not change."""
    from support.encoders import saved_encoder

    return saved_encoder


@pytest.fixture(scope="session")
def coder(tmp_path_factory):
    """A tiny GGUF model with tokens for completion in the middle, and no chat template."""
    from support.model_stores import write_coder

    return write_coder(tmp_path_factory.mktemp("coder") / "coder-F32.gguf")


@pytest.fixture
def stores(tmp_path):
    """An empty hub cache and an empty Ollama store."""
    from support.model_stores import Stores

    return Stores(tmp_path)


@pytest.fixture
def own_talker(talker, tmp_path):
    """A copy of `talker` for one test to change."""
    return shutil.copytree(talker, tmp_path / "model")


@pytest.fixture(scope="session", params=["scalar", "avx2", "avxvnni", "avx512", "neon"])
def isa(request, lockstep, tiny):
    """Each instruction set that this CPU has."""
    from support.program import UNSUPPORTED, assert_refused

    flags = ["--tokens", 1, "--out", "/dev/null", "--isa", request.param]
    result = lockstep.attempt("logits", tiny("llama"), *flags)
    if result.returncode != 0:
        assert_refused(result, UNSUPPORTED, request.param, "CPU")
        pytest.skip(f"this CPU has no {request.param}")
    return request.param
