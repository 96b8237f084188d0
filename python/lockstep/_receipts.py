"""Checking receipts, which are records of answers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lockstep import _core
from lockstep._arguments import json_of, text_of
from lockstep.errors import ArgumentTypeError

Receipt = Mapping[str, Any] | str  # or its JSON


@dataclass(frozen=True)
class Verdict:
    """It is true only if the receipt has passed, so `assert model.verify(receipt)` works."""

    verdict: Literal[
        "passed",
        "other_model",
        "other_token",
        "other_ending",
        "other_text",
        "other_logprobs",
        "not_checked",
    ]
    message: str
    position: int | None  # in the receipt's tokens, of the first that is wrong
    cached_tokens: int = field(compare=False, repr=False)
    computed_tokens: int = field(compare=False, repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "passed"


def parsed_receipts(receipts: Iterable[object]) -> list[_core.Receipt]:
    if isinstance(receipts, Mapping | str):
        raise ArgumentTypeError("expected a list of receipts; verify() takes a single one")
    parsed = []
    for receipt in receipts:
        if not isinstance(receipt, Mapping | str):
            raise ArgumentTypeError(
                f"expected a receipt, found {type(receipt).__name__}; that is an answer's "
                ".receipt, if it was asked for with receipt=True"
            )
        text = receipt if isinstance(receipt, str) else json_of(dict(receipt))
        parsed.append(_core.Receipt.parse(text_of("the receipt", text)))
    return parsed


def verdicts_of(engine: _core.Engine, receipts: list[_core.Receipt]) -> list[Verdict]:
    return [Verdict(**json.loads(each)) for each in engine.verify(receipts)]


def receipt_settings(receipt: Receipt) -> dict[str, Any]:
    """The arguments that a Model needs to check this receipt: `Model(name, **settings)`."""
    parsed_receipts([receipt])  # which refuses any other setting, such as one that names a file
    return dict((json.loads(receipt) if isinstance(receipt, str) else receipt)["settings"])
