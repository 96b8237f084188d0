"""From a conversation and its options to the engine's request."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from lockstep import _core
from lockstep._arguments import json_of, text_of
from lockstep._images import with_data_urls
from lockstep.errors import ArgumentTypeError, InvalidArgumentError

Conversation = str | list[dict[str, Any]]
Date = datetime.date | str

TOOL_CHOICES = ("auto", "none", "required")


def seconds_of(date: object) -> int | None:
    """A template sees the fields of a date or time as they are given, whatever its zone."""
    if date is None:
        return None
    if isinstance(date, str):
        try:
            date = datetime.datetime.fromisoformat(date)
        except ValueError:
            raise InvalidArgumentError(f"date should be YYYY-MM-DD, but is {date!r}") from None
    if not isinstance(date, datetime.date):
        raise ArgumentTypeError(f"date should be a date or a string, but is {type(date).__name__}")
    if not isinstance(date, datetime.datetime):
        date = datetime.datetime.combine(date, datetime.time())
    return int(date.replace(tzinfo=datetime.UTC).timestamp())


def tool_choice_of(choice: object) -> tuple[int, list[str]]:
    """Its number among TOOL_CHOICES, and the tool that it names, if any."""
    if isinstance(choice, Mapping):
        function = choice.get("function", choice)
        name = function.get("name") if isinstance(function, Mapping) else None
        return TOOL_CHOICES.index("required"), [text_of("tool_choice's name", name)]
    choice = text_of("tool_choice", choice or "auto")
    if choice in TOOL_CHOICES:
        return TOOL_CHOICES.index(choice), []
    return TOOL_CHOICES.index("required"), [choice]


def without_final_message(messages: list[Any]) -> tuple[list[Any], str]:
    """The messages before the assistant's last, and its text."""
    last = messages[-1] if len(messages) > 1 and isinstance(messages[-1], Mapping) else {}
    if last.get("role") != "assistant" or last.get("tool_calls"):
        raise InvalidArgumentError(
            "continue_final_message needs a last message of the assistant's, with no calls, after "
            "another"
        )
    content = last.get("content") or ""
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        content = "".join(
            text_of("each part of the last message", part.get("text")) for part in content
        )
    return messages[:-1], text_of("the last message's content", content)


@dataclass(frozen=True)
class ChatPlanner:
    """The options that all the conversations of one call share."""

    system: str | None
    tools: str
    tool_choice: tuple[int, list[str]]
    variables: Mapping[str, Any] | None
    schema: str
    seconds: int | None
    continues: bool
    adds_generation_prompt: bool = True

    @classmethod
    def taking_from(cls, options: dict[str, Any], schema: str, usual_seconds: int | None) -> Self:
        """Removes its own from `options`, which leaves those of sampling."""
        system, seconds = options.pop("system", None), seconds_of(options.pop("date", None))
        return cls(
            system=None if system is None else text_of("system", system),
            tools=json_of(options.pop("tools", None) or None),
            tool_choice=tool_choice_of(options.pop("tool_choice", None)),
            variables=options.pop("chat_template_kwargs", None),
            schema=schema,
            seconds=usual_seconds if seconds is None else seconds,
            continues=bool(options.pop("continue_final_message", False)),
        )

    def request(
        self, engine: _core.Engine, conversation: Any, images: object
    ) -> tuple[_core.Request, str]:
        """Also returns the start of the answer, if the conversation has begun one."""
        if isinstance(conversation, str):
            conversation = [{"role": "user", "content": conversation}]
        messages, variables, begun = self._with_system(conversation), self.variables, ""
        if self.continues:
            messages, begun = without_final_message(list(messages))
        if begun:  # as on the server, since reasoning would have had to come before it
            variables = {"enable_thinking": False, **(variables or {})}
        request = engine.chat_request(
            json_of(with_data_urls(messages, images)),
            self.tools,
            json_of(variables),
            self.schema,
            *self.tool_choice,
            begun,
            self.seconds,
            self.adds_generation_prompt,
        )
        return request, begun

    def prints_today(
        self, engine: _core.Engine, conversation: Any, images: object, request: _core.Request
    ) -> bool:
        """A template may mention the date and yet not print it, so this tries another day."""
        if self.seconds is not None or not engine.may_read_date():
            return False
        long_ago, _ = replace(self, seconds=0).request(engine, conversation, images)
        return long_ago.prompt() != request.prompt()

    def _with_system(self, messages: Any) -> Any:
        if self.system is None:
            return messages
        first = next(iter(messages), None)
        if isinstance(first, Mapping) and first.get("role") in ("system", "developer"):
            raise InvalidArgumentError("system is given, but the messages already begin with one")
        return [{"role": "system", "content": self.system}, *messages]
