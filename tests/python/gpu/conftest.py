"""A copy of the program whose CUDA module is the emulator, with three GPUs."""

import contextlib
import shutil
from pathlib import Path

import pytest

from support.program import Program
from support.server import Server


@pytest.fixture(scope="session")
def emulated(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulated")
    shutil.copy(build / "libemulated_module.so", folder / "liblockstep_cuda.so")
    shutil.copy(build / "draft_tool", folder)
    return Program(Path(shutil.copy(build / "lockstep", folder)), folder)


@pytest.fixture
def serve_emulated(emulated):
    with contextlib.ExitStack() as servers:
        yield lambda *words: servers.enter_context(Server(emulated.path, *words))
