"""Runs the `lockstep` command as a user would, and compares the logits that it writes."""

import json
import os
import subprocess

import numpy as np

UNDER_WINE = "LOCKSTEP_UNDER_WINE" in os.environ  # the program is the Windows build
TOLERANCE = 1e-3  # for float32 logits, relative to the largest one

# Exit codes.
INVALID_ARGUMENT = 2
NOT_FOUND = 3
CORRUPT = 4
UNSUPPORTED = 5
LIMIT = 6
SYSTEM = 9
NUMERIC = 10


def relative_error(logits, reference):
    assert logits.shape == reference.shape
    return float(np.abs(logits - reference).max() / np.abs(reference).max())


def assert_same_bits(logits, expected):
    np.testing.assert_array_equal(logits.view(np.uint32), expected.view(np.uint32), strict=True)


def assert_refused(result, code, *phrases):
    """The command printed one line with these phrases, gave no result, and exited with `code`."""
    message = result.stderr.decode()
    assert (result.returncode, result.stdout or b"") == (code, b""), message
    assert message.startswith("lockstep: ")
    assert message.endswith("\n")
    assert message[:-1].isprintable(), "expected one line of plain text"
    for phrase in phrases:
        assert str(phrase) in message


class Program:
    def __init__(self, path, scratch):
        self.path = path
        self._out = scratch / "logits.npy"

    def attempt(self, *words, stdin=b"", **options):
        """The finished process, whether or not it succeeded. `options` go to `subprocess`."""
        command = [self.path, *(word if isinstance(word, bytes) else str(word) for word in words)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
        return subprocess.run(command, input=stdin, **options)

    def output(self, *words, stdin=b""):
        result = self.attempt(*words, stdin=stdin)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return result.stdout.decode()

    def json(self, *words, stdin=b""):
        return json.loads(self.output(*words, "--json", stdin=stdin))

    def logits(self, model, tokens, *flags):
        tokens = ",".join(map(str, tokens))
        self.output("logits", model, "--tokens", tokens, "--out", self._out, *flags)
        logits = np.load(self._out)
        self._out.unlink()
        return logits
