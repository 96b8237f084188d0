"""The application under test: it sorts support tickets and drafts a reply."""

from typing import Literal

import lockstep
from pydantic import BaseModel


class Ticket(BaseModel):
    topic: Literal["billing", "delivery", "other"]
    is_urgent: bool


def sort_ticket(model: lockstep.Model, text: str) -> Ticket:
    system = "Sort the customer's message. Answer in JSON, with its topic and whether it is urgent."
    ticket: Ticket = model.chat(text, system=system, schema=Ticket).parsed
    return ticket


def draft_reply(model: lockstep.Model, text: str) -> str:
    prompt = f'A customer wrote: "{text}" Apologise to them in one short sentence.'
    return model.chat(prompt, temperature=0.5, seed=1, max_tokens=40).text
