"""Compares how far Lockstep and llama.cpp stray from float32 on the same quantised files.

    python bench/quality.py --lockstep build/release/lockstep --perplexity llama-perplexity \\
        --text tests/fixtures/quality/text.txt --float32 f32.gguf q8_0.gguf q4_0.gguf

llama-perplexity cuts the text into windows, runs the float32 file, and saves its tokens and the
log-probabilities of each window's second half. Both engines are then scored against that one file,
by llama-perplexity's formula. The model must not begin each text with a BOS token, which
llama-perplexity would put into its windows without saving it.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

KV_TYPES = ("f16", "f32", "q8_0")
LEAST_LOG_PROBABILITY = -16.0  # llama-perplexity leaves rarer tokens out of its sum


@dataclass(frozen=True)
class Estimate:
    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.6f} ± {self.standard_error:.6f}"


@dataclass(frozen=True)
class Row:
    file: str
    sha256: str
    kv: str
    lockstep: Estimate
    llama_cpp: Estimate


def scored_rows(window_tokens: int) -> int:
    """The second half of a window, less its last token, which has nothing to predict."""
    return window_tokens - 1 - window_tokens // 2


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


class Reference:
    """One window's float32 log-probabilities, of the tokens that count in the divergence."""

    def __init__(self, window: Sequence[int], log_probabilities: Floats) -> None:
        self.window = window
        self.shape = log_probabilities.shape
        self.loss = -float(log_probabilities[range(self.shape[0]), window[-self.shape[0] :]].mean())
        self._counted = np.flatnonzero(log_probabilities > LEAST_LOG_PROBABILITY)
        self._logs = log_probabilities.ravel()[self._counted]

    def divergences(self, logits: Floats) -> NDArray[np.float64]:
        """KL(reference, softmax(logits)) in nats, for each row."""
        terms = np.exp(self._logs) * (self._logs - log_softmax(logits).ravel()[self._counted])
        return np.bincount(self._counted // self.shape[1], terms).astype(np.float64)


def read_references(path: Path) -> list[Reference]:
    """Reads what `llama-perplexity --kl-divergence-base` wrote."""
    with path.open("rb") as file:
        if file.read(8) != b"_logits_":
            sys.exit(f"{path} does not hold llama-perplexity's log-probabilities")
        window_tokens, vocabulary, count = np.fromfile(file, "<i4", 3).tolist()
        windows = np.fromfile(file, "<i4", count * window_tokens).reshape(count, -1).tolist()
        layout = np.dtype(
            [("scale", "<f4"), ("least", "<f4"), ("steps", "<u2", (vocabulary + vocabulary % 2,))]
        )
        references = []
        for window in windows:
            rows = np.fromfile(file, layout, scored_rows(window_tokens))
            logs = rows["scale"][:, None] * rows["steps"][:, :vocabulary] + rows["least"][:, None]
            references.append(Reference(window, logs))
    return references


def run(command: Iterable[object]) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr[-2000:]}")
    return result.stdout + result.stderr


def scored_logits(
    lockstep: str, model: Path, window: Sequence[int], flags: Sequence[str]
) -> Floats:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "logits.npy")
        tokens = ",".join(map(str, window[:-1]))
        keep = scored_rows(len(window))
        run([lockstep, "logits", model, "--tokens", tokens, "--keep", keep, "--out", out, *flags])
        logits: Floats = np.load(out)
    return logits


def measure_lockstep(
    lockstep: str, model: Path, references: Iterable[Reference], flags: Sequence[str]
) -> Estimate:
    values = np.concatenate(
        [
            each.divergences(scored_logits(lockstep, model, each.window, flags))
            for each in references
        ]
    )
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(values.size)))


def run_peer(arguments: argparse.Namespace, model: Path, kv: str, *flags: object) -> str:
    sizes = ["-c", arguments.window, "-b", arguments.window, "-t", arguments.threads]
    return run([arguments.perplexity, "-m", model, "-ctk", kv, "-ctv", kv, *sizes, *flags])


def measure_peer(arguments: argparse.Namespace, model: Path, kv: str, base: Path) -> Estimate:
    flags = ["-fa", "on", "--kl-divergence", "--kl-divergence-base", base]
    output = run_peer(arguments, model, kv, *flags)
    found = re.search(r"Mean +KLD: +(\S+) ± +(\S+)", output)
    if not found:
        sys.exit(f"llama-perplexity printed no mean KL for {model}:\n{output[-2000:]}")
    return Estimate(float(found[1]), float(found[2]))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("quantised", type=Path, nargs="+", help="GGUF files made from the float32 one")
    add("--float32", type=Path, required=True, help="the float32 GGUF file")
    add("--lockstep", required=True, help="the lockstep program")
    add("--perplexity", required=True, help="the llama-perplexity program")
    add("--text", type=Path, required=True, help="a text of two windows or more")
    add("--window", type=int, default=1024, help="tokens in a window [%(default)s]")
    add("--kv", action="append", choices=KV_TYPES, help="a KV type; may be repeated [all]")
    add("--activations", default="int8", help="for Lockstep [%(default)s]")
    add("--threads", type=int, default=2, help="threads for each engine [%(default)s]")
    add("--peer-version", default="", help="llama.cpp's commit, to record with the figures")
    add("--json", type=Path, help="also write the figures to this file")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "base.kld")
        # llama.cpp's flash attention rounds keys and values to float16, so the reference has none.
        flags = ["-fa", "off", "--no-escape", "-f", arguments.text, "--kl-divergence-base", base]
        run_peer(arguments, arguments.float32, "f32", *flags)
        references = read_references(base)
        scored_tokens = len(references) * scored_rows(arguments.window)

        print(f"Mean KL from float32, in nats, over {scored_tokens} tokens.\n")
        print("| File | KV | Lockstep | llama.cpp | Ratio |\n|---|---|---|---|---|")
        for model in arguments.quantised:
            for kv in arguments.kv or KV_TYPES:
                settings = ["--kv", kv, "--threads", str(arguments.threads)]
                settings += ["--activations", arguments.activations]
                ours = measure_lockstep(arguments.lockstep, model, references, settings)
                theirs = measure_peer(arguments, model, kv, base)
                rows.append(Row(model.name, sha256_of(model), kv, ours, theirs))
                ratio = ours.mean / theirs.mean
                print(f"| {model.name} | {kv} | {ours} | {theirs} | {ratio:.3f} |", flush=True)

    if arguments.json:
        tokens = [token for reference in references for token in reference.window]
        figures = {
            "lockstep_version": run([arguments.lockstep, "--version"]).strip(),
            "llama_cpp_version": arguments.peer_version,
            "float32_sha256": sha256_of(arguments.float32),
            "float32_loss": float(np.mean([reference.loss for reference in references])),
            "tokens_sha256": hashlib.sha256(json.dumps(tokens).encode()).hexdigest(),
            "window_tokens": arguments.window,
            "windows": len(references),
            "scored_tokens": scored_tokens,
            "rows": [asdict(row) for row in rows],
        }
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
