"""Times the first token from a model that must first take another's place.

Both servers get a folder of GGUF files, which are in the page cache, and room for one at a time.
llama-server runs as its router.
"""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path

from servers import mirrored, serving


def swap_seconds(command: list[object], names: list[str]) -> dict[str, float]:
    """The second pass counts, since in the first no model had to leave."""
    seconds = {}
    with serving(command, is_drained=True) as client:
        for name in names * 2:
            start = time.perf_counter()
            client.post("/v1/completions", {"model": name, "prompt": "Hello", "max_tokens": 1})
            seconds[name] = time.perf_counter() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder with two or more GGUF files")
    parser.add_argument("--models-ram", required=True, help="enough for any one, and no two")
    parser.add_argument("--llama-server", required=True)
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--ctx", default=4096)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    names = sorted(path.stem for path in arguments.models.glob("*.gguf"))
    folder = ["--models-dir", arguments.models]
    ours = [arguments.lockstep, "serve", *folder, "--models-ram", arguments.models_ram]
    commands = [
        [*ours, "--ctx", arguments.ctx],
        [arguments.llama_server, *folder, "--models-max", 1, "--ctx-size", arguments.ctx],
    ]
    samples: dict[tuple[str, int], list[float]] = defaultdict(list)
    for index in mirrored(2, arguments.rounds):
        for name, seconds in swap_seconds(commands[index], names).items():
            samples[name, index].append(seconds)

    print("| Model | Lockstep, ms | llama-server, ms | Ratio |\n|---|--:|--:|--:|")
    for name in names:
        own, theirs = (1000 * statistics.median(samples[name, index]) for index in range(2))
        print(f"| {name} | {own:.0f} | {theirs:.0f} | {theirs / own:.2f} |")


if __name__ == "__main__":
    main()
