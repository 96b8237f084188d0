"""Typing into a chat on a pseudo-terminal, and reading its answers."""

import json

import pexpect

ANSWER = r'(\{"text":[^\n]*\})\r*\n'
READY = ">>> "
SHORT = ["--json", "--max-tokens", 8, "--ignore-eos"]


def type_in(child, keys):
    child.expect_exact(READY)
    child.send(keys + "\r")


def say(child, keys):
    type_in(child, keys)
    child.expect(ANSWER)
    return json.loads(child.match[1])


def exit_code(child):
    child.expect(pexpect.EOF)
    return child.wait()


def gist(answer):
    """The prompt's length and the answer's tokens, which together tell prompts apart."""
    return answer["prompt_tokens"], answer["tokens"]
