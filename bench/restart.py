"""Measures what a store saves after a restart, and what it costs while decoding.

A server answers a long conversation and exits. A second one goes on with it from the store, and a
third from nothing. The folder's files are first dropped from the page cache.
Keep the machine idle.
"""

import argparse
import os
import random
import subprocess
import tempfile
from pathlib import Path

from report import line_of
from servers import Client, Json, serving


def complete(client: Client, prompt: list[int]) -> Json:
    fields = {"max_tokens": 16, "temperature": 0, "logprobs": 5, "ignore_eos": True}
    return client.post("/v1/completions", {"prompt": prompt, **fields})


def drop_caches(folder: Path) -> None:
    os.sync()
    for path in folder.rglob("*.*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--cache-url", help="a store to use instead of a temporary folder")
    parser.add_argument("--rounds", type=int, default=25, help="of the comparison of decoding")
    options = parser.parse_args()
    chance = random.Random()
    story, new, other = (
        [chance.randrange(256, 999) for _ in range(n)] for n in (options.tokens, 32, 32)
    )
    prompts = {"extend": story + new, "repeat": story, "branch": story[:-100] + other}
    plain = [options.lockstep, "serve", options.model, "--draft", "none"]

    with tempfile.TemporaryDirectory(dir=".") as folder:
        store = ["--cache-url", options.cache_url] if options.cache_url else ["--cache-dir", folder]
        with serving([*plain, *store], is_drained=True) as client:
            complete(client, story)
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*.*"))
        print(f"{stored / 2**20:.0f} MiB in the folder")
        replies = {}
        for name, prompt in prompts.items():
            drop_caches(Path(folder))
            with serving([*plain, *store]) as client:
                replies[name] = complete(client, prompt)
        with serving(plain) as client:
            cold = complete(client, prompts["extend"])
        if replies["extend"]["choices"] != cold["choices"]:
            raise SystemExit("the resumed answer differs from the cold one")

        print(line_of(["Prompt", "Computed", "First token, s", "Sooner than cold"]))
        for name, reply in {"cold": cold, **replies}.items():
            usage, seconds = reply["usage"], reply["timings"]["prompt_seconds"]
            computed = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
            ratio = cold["timings"]["prompt_seconds"] / seconds
            print(line_of([name, f"{computed:,}", f"{seconds:.2f}", f"{ratio:.0f}"]), flush=True)

        if options.rounds:
            # Each answer's state is written while the next request runs.
            sizes = ["--prompt", "24", "--generate", "48", "--repeat", str(options.rounds)]
            with serving(plain) as first, serving([*plain, *store]) as second:
                servers = ["--url", first.url, "--against", second.url]
                subprocess.run([options.lockstep, "bench", *servers, *sizes], check=True)


if __name__ == "__main__":
    main()
