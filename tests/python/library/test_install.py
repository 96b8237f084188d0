"""The wheel, a git URL, `cmake --install` and the .deb, each used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.installing import build_against, run
from support.paths import RELEASED, ROOT

EXAMPLES = {"current": ROOT / "examples", "released": RELEASED / "examples"}


def clean_environment(folder, requirement):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    compiler = os.environ.get("CXX", "c++")  # as ccache knows it
    run(*pip, "install", requirement, CXX=compiler, CMAKE_ARGS="-DLOCKSTEP_CUDA=OFF")
    return folder / "bin"


def test_the_wheel_has_the_package_its_types_and_the_command(tmp_path, smollm2):
    (wheel,) = (ROOT / "build" / "test-wheel").glob("lockstep_llm-*.whl")
    programs = clean_environment(tmp_path / "venv", wheel)
    for folder in EXAMPLES.values():
        output = run(programs / "python", folder / "choose.py", smollm2, cwd=tmp_path)
        assert "Paris" in output
        assert "likeliest: Rome" in output
    version = run(programs / "python", "-c", "import lockstep; print(lockstep.__version__)")
    assert run(programs / "lockstep", "--version").split()[1] == version.strip()
    (package,) = tmp_path.glob("venv/lib/*/site-packages/lockstep")
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}


def test_pip_installs_from_a_git_url(tmp_path, talker, lockstep):
    """The repository is a copy of the working tree, so that uncommitted changes count."""
    source = tmp_path / "source"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists() and not name.startswith("tests/"):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    commit = ["-c", "user.name=test", "-c", "user.email=", "commit", "--no-verify", "-m", "Copy"]
    for words in (["init"], ["add", "."], commit):
        run("git", *words, cwd=source)
    programs = clean_environment(tmp_path / "venv", f"git+file://{source}")
    script = f"import lockstep; print(lockstep.Model('{talker}').chat('Hi', max_tokens=9).tokens)"
    expected = lockstep.json("run", talker, "Hi", "--max-tokens", 9)["tokens"]
    assert run(programs / "python", "-c", script, cwd=tmp_path) == f"{expected}\n"


@pytest.fixture(scope="module", params=EXAMPLES)
def examples(request, installed, tmp_path_factory):
    return build_against(installed, EXAMPLES[request.param], tmp_path_factory.mktemp("examples"))


def test_the_chat_example_reuses_its_first_turn(examples, smollm2):
    output = run(examples / "chat", smollm2)
    assert "Paris" in output
    assert "Rome" in output
    first, second = [tuple(map(int, pair)) for pair in re.findall(r"(\d+) of (\d+) cached", output)]
    assert first[0] == 0
    assert first[1] < second[0] < second[1]


def test_the_loss_example_gives_one_loss(examples, smollm2):
    plain, padded = run(examples / "loss", smollm2).splitlines()
    assert plain == padded
    assert 1 < float(plain.split()[1]) < 5


def test_the_c_example_completes_a_text_and_errors_cross_the_library(examples, smollm2):
    assert re.search(
        r"Paris.*\n\[(max_tokens|end_token)\]\n$", run(examples / "complete", smollm2), re.S
    )
    for name, code in ("complete", 3), ("chat", 1):
        done = subprocess.run([examples / name, "./missing.gguf"], capture_output=True, text=True)
        assert done.returncode == code
        assert "missing.gguf" in done.stderr


def test_the_deb_has_a_working_command_the_library_and_its_dependencies(build, tmp_path, talker):
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (deb,) = tmp_path.glob("lockstep_*.deb")
    assert "libcurl" in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    words = ["run", talker, "Hi", "--max-tokens", 3, "--ignore-eos", "--json"]
    assert json.loads(run(usr / "bin/lockstep", *words))["completion_tokens"] == 3
    for name in ("liblockstep.so", "lockstep-config.cmake", "c_api.h", "copyright"):
        assert list(usr.rglob(name)), name
