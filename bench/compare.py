"""Measures Lockstep's speed and memory against llama.cpp and ik_llama.cpp, in one run.

Give it the peers' `llama-bench` programs, built for this machine, and keep the machine idle. Each
round runs the engines in mirrored order (A B B A), each in a fresh process that excludes its own
warm-up. The figures are medians over all rounds.
"""

import argparse
import json
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

PARITY = 0.05


@dataclass(frozen=True)
class Work:
    model: Path
    threads: int
    prompt: int
    generate: int


def run_json(command: list[object]) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr.strip()[-500:]}")
    return result.stdout


@dataclass(frozen=True)
class Lockstep:
    program: Path
    flags: tuple[str, ...]
    name: str = "Lockstep"

    def measure(self, work: Work) -> dict[str, float]:
        sizes = ["--prompt", work.prompt, "--generate", work.generate, "--threads", work.threads]
        command = [self.program, "bench", work.model, *sizes, "--repeat", 1, "--json", *self.flags]
        report = json.loads(run_json(command))
        return {
            "prefill": report["prefill_tokens_per_second"],
            "decode": report["decode_tokens_per_second"],
            "memory": report["peak_memory_bytes"] / (report["weight_bytes"] + report["kv_bytes"]),
        }


@dataclass(frozen=True)
class Peer:
    program: Path
    flags: tuple[str, ...]  # its best settings
    name: str

    def measure(self, work: Work) -> dict[str, float]:
        sizes = ["-p", work.prompt, "-n", work.generate, "-t", work.threads]
        command = [self.program, "-m", work.model, *sizes, "-r", 1, "-o", "json", *self.flags]
        output = run_json(command)
        rows = json.loads(output[output.index("[") :])
        return {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}


def compare(engines: list[Lockstep | Peer], work: Work, rounds: int) -> list[str]:
    """The table's rows for one model. Lockstep is the first engine."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for engine in (engines + engines[::-1]) * rounds:
        for figure, value in engine.measure(work).items():
            samples[engine.name, figure].append(value)
    rows = []
    for figure, tokens in [("prefill", work.prompt), ("decode", work.generate)]:
        speeds = [statistics.median(samples[engine.name, figure]) for engine in engines]
        ratio = speeds[0] / max(speeds[1:])
        cells = [
            work.model.stem,
            f"{figure} {tokens}",
            *(f"{speed:.1f}" for speed in speeds),
            f"{ratio:.2f}" + (" (parity)" if abs(ratio - 1) <= PARITY else ""),
            f"{max(samples[engines[0].name, 'memory']):.2f}" if figure == "prefill" else "",
        ]
        rows.append("| " + " | ".join(cells) + " |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument("--lockstep", type=Path, default=Path("build/release/lockstep"))
    parser.add_argument("--llama-bench", type=Path, help="llama.cpp's llama-bench")
    parser.add_argument("--ik-bench", type=Path, help="ik_llama.cpp's llama-bench")
    parser.add_argument("--isa", help="for Lockstep; the peers should be built for the same")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--generate", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    engines: list[Lockstep | Peer] = [
        Lockstep(args.lockstep, ("--isa", args.isa) if args.isa else ())
    ]
    if args.llama_bench:
        engines.append(Peer(args.llama_bench, ("-fa", "1"), "llama.cpp"))
    if args.ik_bench:
        engines.append(Peer(args.ik_bench, ("-fa", "1", "-rtr", "1"), "ik_llama.cpp"))
    if len(engines) == 1:
        parser.error("give --llama-bench, --ik-bench or both")
    if min(args.prompt, args.generate, args.rounds) < 1:
        parser.error("--prompt, --generate and --rounds must be at least 1")

    header = ["Model", "Work", *(engine.name for engine in engines), "Ratio", "Peak memory"]
    print("| " + " | ".join(header) + " |\n|---|---|" + "--:|" * (len(header) - 2))
    for model in args.models:
        work = Work(model, args.threads, args.prompt, args.generate)
        print("\n".join(compare(engines, work, args.rounds)), flush=True)


if __name__ == "__main__":
    main()
