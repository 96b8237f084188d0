"""Measures drafts against plain decoding, on requests to edit a text or on ordinary chat.

Each engine runs twice side by side, with and without drafts, so that a prompt's two answers are
close in time. They decode greedily and take turns to go first. Every round starts fresh processes,
so no drafter has seen an answer before. An output that falls into a loop is left out. Keep the
machine idle.
"""

import argparse
import shlex
import statistics
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from report import line_of
from servers import Client, serving

MAX_TOKENS = 220


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int  # after the first
    seconds: float
    drafted: int
    accepted: int

    @property
    def is_loop(self) -> bool:
        """Whether a quarter of its runs of eight words have come before in it."""
        words = self.text.split()
        runs = [tuple(words[start : start + 8]) for start in range(len(words) - 7)]
        return len(set(runs)) < 0.75 * len(runs)


def ask(client: Client, prompt: str) -> Answer:
    reply = client.chat([{"role": "user", "content": prompt}], temperature=0, max_tokens=MAX_TOKENS)
    timings = reply["timings"]  # Lockstep's names, or else llama.cpp's
    return Answer(
        reply["choices"][0]["message"]["content"],
        reply["usage"]["completion_tokens"] - 1,
        timings.get("completion_seconds") or timings["predicted_ms"] / 1000,
        timings.get("drafted_tokens", timings.get("draft_n", 0)),
        timings.get("accepted_tokens", timings.get("draft_n_accepted", 0)),
    )


def speed(answers: Sequence[Answer]) -> float:
    return sum(answer.tokens for answer in answers) / sum(answer.seconds for answer in answers)


def row(name: str, plain: Sequence[Answer], drafted: Sequence[Answer]) -> str:
    acceptance = sum(a.accepted for a in drafted) / max(1, sum(a.drafted for a in drafted))
    is_same = {answer.text for answer in plain} == {answer.text for answer in drafted}
    figures = [
        f"{speed(plain):.1f}",
        f"{speed(drafted):.1f}",
        f"{speed(drafted) / speed(plain):.2f}",
    ]
    return line_of([name, *figures, f"{acceptance:.0%}", "same" if is_same else "differs"])


def compare(
    prompts: dict[str, str], without: Sequence[object], with_drafts: Sequence[object], rounds: int
) -> None:
    plain: dict[str, list[Answer]] = defaultdict(list)
    drafted: dict[str, list[Answer]] = defaultdict(list)
    for number in range(rounds):
        with serving(without) as first, serving(with_drafts) as second:
            order = [(first, plain), (second, drafted)]
            for client, _ in order:
                client.chat([{"role": "user", "content": "Count to twenty."}], max_tokens=16)
            for index, (name, prompt) in enumerate(prompts.items()):
                for client, answers in order[:: -1 if (index + number) % 2 else 1]:
                    answers[name].append(ask(client, prompt))

    kept = [name for name in prompts if not any(a.is_loop for a in plain[name] + drafted[name])]
    print(line_of(["Prompt", "Plain", "Drafted", "Ratio", "Accepted", "Text"]))
    for name in prompts:
        print(row(name if name in kept else f"{name} (a loop)", plain[name], drafted[name]))
    print(row("All", *([a for name in kept for a in each[name]] for each in (plain, drafted))))
    ratios = [speed(drafted[name]) / speed(plain[name]) for name in kept]
    print(f"median ratio {statistics.median(ratios):.2f}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file, or for Lockstep alone any model")
    parser.add_argument("--prompts", choices=["edit", "chat"], default="edit")
    parser.add_argument("--quant", default="none")
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--draft", default="ngram")
    parser.add_argument("--llama-server")
    parser.add_argument("--llama-flags", default="--spec-type ngram-simple")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    path = Path(__file__).with_name(f"{options.prompts}_prompts.toml")
    prompts = tomllib.loads(path.read_text())
    print("Lockstep")
    ours = [options.lockstep, "serve", options.model, "--threads", options.threads]
    ours += ["--quant", options.quant, "--draft"]
    compare(prompts, [*ours, "none"], [*ours, options.draft], options.rounds)
    if options.llama_server:
        print("llama-server")
        theirs = [options.llama_server, "-m", options.model, "-t", options.threads, "-fa", "on"]
        compare(prompts, theirs, [*theirs, *shlex.split(options.llama_flags)], options.rounds)


if __name__ == "__main__":
    main()
