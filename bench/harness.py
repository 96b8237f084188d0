"""Runs lm-evaluation-harness through the server, against its own `hf` back end.

Needs `lm-eval[api,hf]`. It first checks that the logprobs are identical at concurrency 1 and 8, and
that the accuracy is the `hf` back end's. Then it times the scoring alone, without start-up or
loading, with a fresh server for each run. Keep the machine idle.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from report import line_of
from servers import serving

os.environ["HF_DATASETS_OFFLINE"] = "1"

TEXT = Path(__file__).resolve().parents[1] / "tests/fixtures/quality/text.txt"
CONTEXT_WORDS, ENDING_WORDS = 60, 6


@dataclass(frozen=True)
class Run:
    accuracy: float
    logprobs: list[float]
    seconds: float


def write_task(folder: Path, name: str, questions: int) -> dict[str, Any]:
    """Which of four endings follows a passage? With `letters`, the answer is one token."""
    words, chance = TEXT.read_text().split(), random.Random(0)
    lines = []
    for start in chance.sample(range(CONTEXT_WORDS, len(words) - ENDING_WORDS), questions):
        starts = [start, *chance.sample(range(len(words) - ENDING_WORDS), 3)]
        chance.shuffle(starts)
        passage = " ".join(words[start - CONTEXT_WORDS : start])
        choices = [" ".join(words[at : at + ENDING_WORDS]) for at in starts]
        if name == "letters":
            listed = "".join(
                f"\n{letter}. {end}" for letter, end in zip("ABCD", choices, strict=True)
            )
            passage, choices = f"{passage}\nWhat comes next?{listed}\nAnswer:", list("ABCD")
        lines.append(json.dumps({"text": passage, "choices": choices, "gold": starts.index(start)}))
    (folder / f"{name}.jsonl").write_text("\n".join(lines))
    return {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / f"{name}.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}],
    }


def evaluate(task: dict[str, Any], back_end: str, settings: dict[str, object]) -> Run:
    from lm_eval import simple_evaluate
    from lm_eval.api.registry import get_model
    from lm_eval.tasks import TaskManager

    model = get_model(back_end)(**settings)
    score, seconds = model.loglikelihood, []

    def timed(requests: object) -> object:
        start = time.perf_counter()
        answers = score(requests)
        seconds.append(time.perf_counter() - start)
        return answers

    model.loglikelihood = timed
    manager = TaskManager(include_defaults=False)
    results = simple_evaluate(model, tasks=[dict(task)], task_manager=manager, bootstrap_iters=0)
    samples = results["samples"][task["task"]]
    logprobs = [logprob for sample in samples for logprob, _ in sample["filtered_resps"]]
    return Run(results["results"][task["task"]]["acc,none"], logprobs, sum(seconds))


class Contestants:
    def __init__(self, options: argparse.Namespace, task: dict[str, Any]) -> None:
        self.options, self.task = options, task

    def ours(self, flags: Sequence[str], concurrency: int) -> Run:
        model = str(self.options.model)
        with serving([self.options.lockstep, "serve", model, *flags]) as client:
            url = client.url + "/v1/completions"
            settings = {"model": model, "base_url": url, "num_concurrent": concurrency}
            return evaluate(self.task, "local-completions", settings)

    def theirs(self, batch: int) -> Run:
        settings = {"pretrained": str(self.options.model), "dtype": "float32", "device": "cpu"}
        return evaluate(self.task, "hf", {**settings, "batch_size": batch})

    def check(self) -> None:
        alone, together = (self.ours(["--kv", "f32"], concurrency) for concurrency in (1, 8))
        reference = self.theirs(1)
        gap = max(abs(a - b) for a, b in zip(alone.logprobs, reference.logprobs, strict=True))
        print(
            f"accuracy {alone.accuracy:.3f}, hf {reference.accuracy:.3f}; logprobs within {gap:.1e}"
        )
        if alone.logprobs != together.logprobs or alone.accuracy != reference.accuracy:
            raise SystemExit("the logprobs depend on the concurrency, or the accuracy is not hf's")

    def time(self) -> None:
        runs: dict[str, list[Run]] = {"hf, batch 1": [], "hf, batch 8": [], "q8_0": []}
        for name in [*runs, *reversed(runs)] * self.options.rounds:
            is_ours = name == "q8_0"
            runs[name].append(
                self.ours(["--quant", name], 8) if is_ours else self.theirs(int(name[-1]))
            )
        medians = {name: statistics.median(run.seconds for run in runs[name]) for name in runs}
        for name, seconds in medians.items():
            figures = (
                f"{seconds:.1f} s",
                f"{seconds / medians['q8_0']:.2f}",
                f"{runs[name][0].accuracy:.3f}",
            )
            print(line_of([name, *figures]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a checkpoint's folder")
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("endings", "letters"):
            print(name)
            contestants = Contestants(options, write_task(Path(folder), name, options.questions))
            contestants.check()
            if options.rounds:
                contestants.time()


if __name__ == "__main__":
    main()
