"""Measures Lockstep's speed and memory against llama.cpp and ik_llama.cpp, in one run.

Give it the peers' programs, built for this machine, and keep the machine idle. Each round runs the
engines in mirrored order (A B C C B A), each in a fresh process that excludes its own warm-up. The
figures are medians over all rounds. A peer that is far behind the other in all of a job's rows is
not run again.
"""

import argparse
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engines import Lockstep, Peer, Work
from report import Row, chart, memory_table, speed_table, table_line

PREFILL = "Prefill, 512 tokens"
ROUNDED_PREFILL = "Prefill, `--activations bf16`"
DECODE = "Decode"
FAR_BEHIND = 1.25


@dataclass(frozen=True)
class Job:
    model: str  # its file's name, without .gguf
    work: Work | None  # None for the start
    titles: dict[str, str]  # of the rows that it gives, by figure


def jobs() -> list[Job]:
    qwens = ["Qwen3-0.6B", "Qwen3.5-0.8B"]
    usual = [f"{name}-{kind}" for kind in ("Q4_K_M", "Q4_0", "Q8_0") for name in qwens]
    dense, hybrid = usual[:2]
    others = ["SmolLM2-360M-Q4_K_M", "Qwen3-4B-Q4_K_M", "Qwen3-30B-A3B-8L-Q4_K_M"]
    others += ["Qwen3-30B-A3B-4L-Q4_K_M"]
    others += ["Gemma4-E2B-Q4_K_M", "gpt-oss-20b-8L-MXFP4", "Qwen3-0.6B-IQ3_S", "Qwen3-0.6B-IQ2_S"]
    both = {"prefill": PREFILL, "decode": DECODE}
    short = {"memory": "512 tokens"}
    long = {"prefill": "Prefill, 4,096 tokens", "memory": "4,096 tokens"}
    batch = {"decode": "Decode, 8 sequences", "memory": "8 sequences"}
    return [
        *(Job(name, Work(512, 64), both | short) for name in usual),
        *(Job(f"{name}-BF16", Work(512, 1), {"prefill": PREFILL}) for name in qwens),
        Job(f"{qwens[0]}-BF16", Work(512, 1, activations="bf16"), {"prefill": ROUNDED_PREFILL}),
        *(Job(name, Work(512, 64), both | short) for name in others),
        Job(dense, Work(4096, 64, follows=True), long | {"decode": "Decode at depth 4,096"}),
        Job(hybrid, Work(4096, 0), long),
        *(Job(name, Work(0, 32, sequences=8), batch) for name in (dense, hybrid)),
        *(Job(name, None, {"start": "First token, ms"}) for name in (dense, hybrid)),
    ]


def perform(
    job: Job, model: Path, ours: Lockstep, peers: list[Peer], rounds: int
) -> dict[str, Row]:
    """The job's rows, by figure."""
    with model.open("rb") as file:  # into the page cache
        while file.read(1 << 20):
            pass
    engines: list[Lockstep | Peer] = [ours, *peers]
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    ceilings = []

    def medians(figure: str, among: Sequence[Lockstep | Peer]) -> list[float]:
        return [statistics.median(samples[engine.name, figure]) for engine in among]

    def trails(peer: Peer) -> bool:
        speeds = job.titles.keys() & {"prefill", "decode"}
        return bool(speeds) and all(
            FAR_BEHIND * medians(speed, [peer])[0] < max(medians(speed, peers)) for speed in speeds
        )

    running = engines
    for _ in range(rounds):
        for engine in running + running[::-1]:
            work = job.work
            figures = engine.measure(model, work) if work else {"start": 1e3 * engine.start(model)}
            for figure, value in figures.items():
                samples[engine.name, figure].append(value)
        running = [ours, *(peer for peer in peers if not trails(peer))]
        if DECODE in job.titles.values():
            ceilings.append(ours.read_ceiling(model))
    return {
        figure: Row(
            " ".join(job.model.rsplit("-", 1)),
            title,
            medians(figure, engines),
            less_is_better=figure == "start",
            ceiling=statistics.median(ceilings) if title == DECODE else None,
        )
        for figure, title in job.titles.items()
    }


def by_work(rows: list[Row]) -> list[Row]:
    order = [row.work for row in rows]
    return sorted(rows, key=lambda row: order.index(row.work))


def rewrite(page: Path, name: str, table: str) -> None:
    """Replaces what stands between the page's two comments of that name."""
    mark = f"<!-- {name} -->"
    before, _, after = page.read_text().split(mark)
    page.write_text(f"{before}{mark}\n\n{table}\n\n{mark}{after}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", type=Path, help="a folder of files named as in Qwen3-0.6B-Q4_K_M.gguf")
    add("--lockstep", default="build/release/lockstep")
    add("--llama", type=Path, help="llama.cpp's folder of llama-bench and llama-batched-bench")
    add("--ik", type=Path, help="the same of ik_llama.cpp")
    add("--isa", help="for Lockstep; the peers should be built for the same")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=3)
    add("--only", default="", help="a pattern that a job's model and titles must match")
    add("--page", type=Path, help="a Markdown page to rewrite, with the chart beside it")
    arguments = parser.parse_args()
    if not arguments.llama and not arguments.ik:
        parser.error("give --llama, --ik or both")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    isa = ("--isa", arguments.isa) if arguments.isa else ()
    ours = Lockstep(arguments.lockstep, ("--threads", arguments.threads, *isa))
    folders = {"llama.cpp": arguments.llama, "ik_llama.cpp": arguments.ik}
    peers = [Peer(folder, arguments.threads, name) for name, folder in folders.items() if folder]

    speeds: list[Row] = []
    memories: list[Row] = []
    for job in jobs():
        model = arguments.models / f"{job.model}.gguf"
        if not re.search(arguments.only, " ".join([job.model, *job.titles.values()])):
            continue
        if not model.exists():
            print(f"{model} is missing, so its rows are left out", file=sys.stderr)
            continue
        rows = perform(job, model, ours, peers, arguments.rounds)
        memories += [rows.pop("memory")] if "memory" in rows else []
        speeds += rows.values()
        print(*map(table_line, rows.values()), sep="\n", file=sys.stderr)
    if not speeds:
        sys.exit("nothing was measured")

    names = [ours.name, *(peer.name for peer in peers)]
    speeds = by_work(speeds)
    tables = {"speed": speed_table(names, speeds), "memory": memory_table(names, memories)}
    print(*tables.values(), sep="\n\n")
    if arguments.page:
        for name, table in tables.items():
            rewrite(arguments.page, name, table)
        arguments.page.with_suffix(".svg").write_text(chart(speeds))


if __name__ == "__main__":
    main()
