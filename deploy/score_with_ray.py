"""Scores texts on several Ray workers. No result depends on how many there are.

    python deploy/score_with_ray.py MODEL texts.txt --workers 2 > losses.jsonl

Each line that is not blank is a text. With RAY_ADDRESS set, it joins that cluster, whose nodes need
this package and the model.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import lockstep
import ray
from ray.util import ActorPool

LINES_IN_A_TASK = 8


class Scorer:
    def __init__(self, model: str, threads: int) -> None:
        self.model = lockstep.Model(model, threads=threads, draft="none")

    def score(self, lines: list[tuple[int, str]]) -> list[dict[str, object]]:
        results: list[dict[str, object]] = []
        for number, text in lines:
            ids = self.model.tokenize(text, add_special_tokens=True)
            try:
                loss = self.model.forward([ids], labels=[ids], logits_to_keep=1).loss
                results.append({"line": number, "tokens": len(ids), "loss": loss and float(loss)})
            except (lockstep.InvalidArgumentError, lockstep.LimitError) as error:
                results.append({"line": number, "error": str(error)})
        return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    options = parser.parse_args()
    numbered = enumerate(options.texts.read_text(encoding="utf-8-sig").split("\n"), 1)
    lines = [(number, text) for number, text in numbered if text.strip()]
    tasks = [lines[at : at + LINES_IN_A_TASK] for at in range(0, len(lines), LINES_IN_A_TASK)]

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(include_dashboard=False, log_to_driver=False)
    if options.workers * options.threads > (cores := ray.cluster_resources()["CPU"]):
        parser.error(f"the cluster has only {cores:.0f} cores")
    remote = ray.remote(num_cpus=options.threads)(Scorer)
    pool = ActorPool(
        [remote.remote(options.model, options.threads) for _ in range(options.workers)]
    )
    has_failed = False
    for results in pool.map(lambda scorer, task: scorer.score.remote(task), tasks):
        for result in results:
            print(json.dumps(result))
            has_failed |= "error" in result
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
