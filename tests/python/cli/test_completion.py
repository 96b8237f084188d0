"""`lockstep help`, and the scripts of `lockstep completion` at the prompts of real shells."""

import os
import re
import shutil

import pytest

from support.program import INVALID_ARGUMENT, assert_refused

# What is typed before a tab, and what the shell then makes of it.
COMPLETIONS = [
    ("tok", "tokenize"),
    ("--vers", "--version"),
    ("help rer", "help rerank"),
    ("completion f", "completion fish"),
    ("cache pr", "cache prune"),
    ("run --tempe", "run --temperature"),
    ("run x --quant q4", "run x --quant q4_0"),
    ("run x --quant=q8", "run x --quant=q8_0"),
    ("run --device cu", "run --device cuda"),
    ("run own", "run owner/tiny"),
    ("run --json --ctx 8 own", "run --json --ctx 8 owner/tiny"),
    ("run --system 'a b' own", "run --system a b owner/tiny"),
    ("run x own", "run x own"),
    ("run x --draft own", "run x --draft owner/tiny"),
    ("rm unsloth/m:m-Q8", "rm unsloth/m:m-Q8_0.gguf"),
    ("run unsloth/m:m-Q8_0.gguf --file not", "run unsloth/m:m-Q8_0.gguf --file notes.txt"),
    ("info ./not", "info ./notes.txt"),
    ("rm not", "rm not"),
    ("cache --cache-dir sta", "cache --cache-dir state"),
]
# It stands in for the program, to give the names of models and to show a completed line.
STAND_IN = """#!/bin/sh
if [ "$*" = "list --names" ]; then
  printf '%s\\n' owner/tiny unsloth/m:m-Q4_0.gguf unsloth/m:m-Q8_0.gguf
else
  echo "RAN<$*>"
fi
"""
SHELLS = {
    "bash": (["--norc"], "source ./script"),
    "zsh": (["-f"], "autoload -U compinit; compinit -u -D; source ./script"),
    "zsh-fpath": (["-f"], "cp script _lockstep; fpath+=$PWD; autoload -U compinit; compinit -u -D"),
    "fish": (["--no-config"], "source ./script"),
}


def commands_of(lockstep):
    return re.findall(r"^  (\w+)  ", lockstep.output("--help"), re.MULTILINE)


@pytest.mark.parametrize("setup", SHELLS)
def test_a_tab_completes_commands_flags_choices_and_models(lockstep, spawn, tmp_path, setup):
    shell = setup.split("-")[0]
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "script").write_text(lockstep.output("completion", shell))
    (tmp_path / "notes.txt").touch()
    for name in ["bin", "state"]:
        (tmp_path / name).mkdir()
    (tmp_path / "bin" / "lockstep").write_text(STAND_IN)
    (tmp_path / "bin" / "lockstep").chmod(0o755)
    path = f"{tmp_path}/bin:{os.environ['PATH']}"
    environment = {"HOME": str(tmp_path), "PATH": path, "TERM": "xterm", "LANG": "C.UTF-8"}
    flags, loading = SHELLS[setup]
    child = spawn(shell, *flags, env=environment, cwd=tmp_path, columns=200)
    child.delaybeforesend = None
    child.send(f"{loading}; lockstep ready\r")
    child.expect_exact("RAN<ready>")
    completed = []
    for typed, _ in COMPLETIONS:
        child.send(f"lockstep {typed}\t\r")
        child.expect(r"RAN<(.*?)/?>")
        completed.append((typed, child.match[1].removesuffix("=")))
    assert completed == COMPLETIONS


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_script_has_every_flag_in_the_help(lockstep, shell):
    script = lockstep.output("completion", shell)
    for command in commands_of(lockstep):
        flags = re.findall(r"^  (?:-\w,)?--([\w-]+)", lockstep.output("help", command), re.M)
        for flag in flags:
            assert (f"uses {command}' -l {flag} " if shell == "fish" else f"--{flag}") in script


def test_help_prints_what_the_flag_does(lockstep):
    assert lockstep.output("help") == lockstep.output("--help")
    for command in commands_of(lockstep):
        assert lockstep.output("help", command) == lockstep.output(command, "--help")


def test_an_unknown_topic_or_shell_is_refused(lockstep):
    assert_refused(lockstep.attempt("help", "serv"), INVALID_ARGUMENT, "did you mean serve?")
    assert_refused(lockstep.attempt("completion", "csh"), INVALID_ARGUMENT, "bash, zsh, fish")
    assert_refused(lockstep.attempt("completion"), INVALID_ARGUMENT, "SHELL")


def test_a_commands_name_is_still_a_prompt(lockstep, talker):
    words = ["run", talker, "--max-tokens", 4]
    for prompt in ["help", "rm", "completion"]:
        answer = lockstep.json(*words, prompt)
        assert answer["tokens"] == lockstep.json(*words, stdin=prompt.encode())["tokens"]
