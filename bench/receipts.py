"""How much faster a receipt is checked than its answer was written: receipts.py MODEL [ISA]"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import lockstep

ROUNDS = 3
PROMPT = "Tell me a long story."
STORY = {"type": "object", "properties": {"story": {"type": "string", "minLength": 5000}}}
CASES: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0, "ignore_eos": True},
    "sampled": {"temperature": 0.8, "top_p": 0.95, "ignore_eos": True},
    "schema": {"temperature": 0.8, "schema": STORY | {"required": ["story"]}},
}


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(model: lockstep.Model, options: dict[str, Any]) -> str:
    """The prompt's time is taken off the writing but not off the check, which has no such part."""
    options = options | {"seed": 1, "max_tokens": 500}
    answer = model.chat(PROMPT, receipt=True, **options)
    receipt = answer.receipt or {}
    if not model.verify(receipt):
        sys.exit("the receipt has not passed")
    writes, checks = [], []
    for _ in range(ROUNDS):
        prompt_seconds = seconds_of(lambda: model.chat(PROMPT, max_tokens=1))
        writes.append(seconds_of(lambda: model.chat(PROMPT, **options)) - prompt_seconds)
        checks.append(seconds_of(lambda: model.verify(receipt)))
    write, check = (len(answer.tokens) / statistics.median(each) for each in (writes, checks))
    return f"{len(answer.tokens):>7}{write:>10.0f}{check:>10.0f}{check / write:>7.1f}"


def main() -> None:
    flags: dict[str, Any] = {"isa": sys.argv[2]} if len(sys.argv) > 2 else {}
    model = lockstep.Model(sys.argv[1], quant="q8_0", draft="none", no_prefix_cache=True, **flags)
    print(f"{'':<8}{'tokens':>7}{'written/s':>10}{'checked/s':>10}{'ratio':>7}")
    for name, options in CASES.items():
        print(f"{name:<8}{measure(model, options)}")


if __name__ == "__main__":
    main()
