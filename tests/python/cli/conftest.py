"""Fixtures that run programs on a pseudo-terminal."""

import os

import pexpect
import pytest


@pytest.fixture
def spawn(tmp_path):
    """Starts a program on a pseudo-terminal, away from the user's own key bindings."""
    children = []

    def start(program, *words, columns=80, **options):
        environment = os.environ | {"TERM": "xterm", "EDITRC": str(tmp_path / "editrc")}
        options = {"env": environment, "encoding": "utf-8", "timeout": 60} | options
        child = pexpect.spawn(
            str(program), list(map(str, words)), dimensions=(24, columns), **options
        )
        children.append(child)
        return child

    yield start
    for child in children:
        child.close(force=True)


@pytest.fixture
def terminal(lockstep, spawn):
    """Starts `lockstep run` there."""
    return lambda *words, **options: spawn(lockstep.path, "run", *words, **options)
