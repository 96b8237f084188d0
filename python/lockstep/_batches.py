"""One call's answers: several prompts, several choices of each, and the shape of the result."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lockstep import _core
from lockstep._arguments import named_settings, whole_number
from lockstep._generation import Completion, Question, Stream
from lockstep._images import for_each_prompt
from lockstep._messages import blaming_types
from lockstep.errors import ArgumentTypeError, InvalidArgumentError

MAX_CHOICES = 1024


def items_of(name: str, value: object) -> list[Any] | None:
    """Those of a batch. None for a single text, list of token ids or list of messages."""
    if isinstance(value, str):
        return None
    if not isinstance(value, list | tuple | np.ndarray):
        raise ArgumentTypeError(
            f"{name} should be a string or a list, but is {type(value).__name__}"
        )
    is_batch = all(isinstance(item, str | list | tuple | np.ndarray) for item in value)
    return list(value) if is_batch else None


def paired(single: object, batch: list[Any] | None, images: object) -> list[tuple[Any, object]]:
    """Each prompt or conversation with its pictures."""
    if batch is None:
        return [(single, images)]
    return list(zip(batch, for_each_prompt(images, len(batch)), strict=True))


def seeds_of(seed: object, count: int, is_batch: bool) -> list[object]:
    if not isinstance(seed, list | tuple | range | np.ndarray) or getattr(seed, "ndim", 1) == 0:
        return [seed] * count
    if not is_batch:
        raise ArgumentTypeError("seed should be one number for one prompt; n gives more answers")
    if len(seed) != count:
        raise InvalidArgumentError(f"seed has {len(seed)} numbers, but there are {count} prompts")
    return list(seed)


@dataclass(frozen=True)
class Batch:
    """The running answers of one call: each prompt's choices in turn."""

    streams: list[Stream]
    is_batch: bool
    choices: int | None

    def shaped(self, answers: Sequence[Stream | Completion]) -> Any:
        """A list for a batch, and for each prompt a list if `n` was given."""
        size = self.choices
        grouped: Sequence[object] = (
            answers
            if size is None
            else [answers[i : i + size] for i in range(0, len(answers), size)]
        )
        return grouped if self.is_batch else grouped[0]

    def results(self) -> Any:
        """If one fails, or the wait is interrupted, all are cancelled."""
        try:
            return self.shaped([stream.result() for stream in self.streams])
        finally:
            self._cancel()

    async def aresults(self) -> Any:
        try:
            return self.shaped([await stream.aresult() for stream in self.streams])
        finally:
            self._cancel()

    def _cancel(self) -> None:
        for stream in self.streams:
            stream.cancel()


def submit(
    engine: _core.Engine, questions: list[Question], sampling: dict[str, Any], is_batch: bool
) -> Batch:
    """Queues all at once, so that a prefix that they share is computed only once."""
    n = sampling.pop("n", None)
    choices = None if n is None else whole_number("n", n, MAX_CHOICES)
    if choices == 0:
        raise InvalidArgumentError(f"n should be from 1 to {MAX_CHOICES}, but is 0")
    seeds = seeds_of(sampling.get("seed"), len(questions), is_batch)
    common = named_settings(sampling | {"seed": None})
    asked, settings = [], []
    for question, seed in zip(questions, seeds, strict=True):
        # The choices share a seed, so that giving it back repeats them all.
        own = secrets.randbits(32) if seed is None and choices else seed
        for choice in range(choices) if choices else [None]:
            asked.append(question)
            settings.append(common + named_settings({"seed": own, "choice": choice}))
    with blaming_types(sampling):
        answers = engine.submit([question.request for question in asked], settings)
    streams = [Stream(engine, *each) for each in zip(answers, asked, strict=True)]
    return Batch(streams, is_batch, choices)
