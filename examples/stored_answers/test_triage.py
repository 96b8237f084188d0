"""Run with `pytest`, or after a change that should alter answers, `pytest --update-answers`."""

from collections.abc import Callable

import lockstep
from triage import draft_reply, sort_ticket

LATE = "My parcel was due on Monday and has not arrived."


def test_a_late_parcel_is_sorted(
    model: lockstep.Model, expect_stored: Callable[[object], None]
) -> None:
    expect_stored(sort_ticket(model, LATE).model_dump())


def test_a_late_parcel_gets_a_reply(
    model: lockstep.Model, expect_stored: Callable[[object], None]
) -> None:
    expect_stored(draft_reply(model, LATE))
