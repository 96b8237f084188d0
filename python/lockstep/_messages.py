"""The engine's errors, in Python's words. The engine names its settings as the command's flags."""

import contextlib
import numbers
import re
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from lockstep._arguments import EngineFlags, Sampling
from lockstep.errors import BY_STATUS, ArgumentTypeError, Error, InvalidArgumentError

TYPES: dict[str, Any] = {
    **typing.get_type_hints(EngineFlags),
    **typing.get_type_hints(Sampling),
    "chat_template_kwargs": Mapping,
    "dimensions": int,
    "normalize": bool,
    "prompt": str,
    "prompt_name": str,
    "truncate": bool,
}
CALL_ARGUMENTS = ["n", "schema", "images", "stream", "system", "tools", "tool_choice", "date"]
CALL_ARGUMENTS += ["chat_template_kwargs", "continue_final_message"]
# How messages about a value's range call these.
LABELS = [name for name in TYPES if name.endswith(("_penalty", "_p", "_bias"))]
UNKNOWN_SETTING = re.compile(r"there is no setting (.*); expected one of (.*)")


def in_python_words(message: str) -> str:
    def argument(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        return name if name in TYPES else found[0]

    # What is in quotes is the caller's own text, and stays as it is.
    message = re.sub(r"(?<!\w)'[^']*'|(?<![\w/-])--([a-z][a-z-]*)", argument, message)
    for name in LABELS:
        message = re.sub(rf"^(the )?{name.replace('_', '[ -]')}\b(?!')", name, message)
    return message


def unknown_argument(name: str, settings: Iterable[str]) -> InvalidArgumentError:
    """`settings` are those that the engine would take there, and Python has some of its own."""
    known = set(settings) & TYPES.keys()
    known |= {*CALL_ARGUMENTS} if "seed" in known else set()
    return InvalidArgumentError(
        f"there is no argument {name!r}; expected one of {', '.join(sorted(known))}"
    )


def error_of(status: int, message: str) -> Error:
    if found := UNKNOWN_SETTING.fullmatch(message):
        return unknown_argument(found[1].strip("'"), found[2].replace("-", "_").split(", "))
    return BY_STATUS[status](in_python_words(message))


def is_of_type(value: object, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(is_of_type(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str)
    if hint in (int, float):
        kind = numbers.Integral if hint is int else numbers.Real
        return isinstance(value, kind) and not isinstance(value, bool)
    if origin is None or not isinstance(value, origin):
        return origin is None and isinstance(value, hint)
    if isinstance(value, Mapping):
        return all(is_of_type(k, parts[0]) and is_of_type(v, parts[1]) for k, v in value.items())
    return not isinstance(value, list | tuple | str) or all(is_of_type(v, parts[0]) for v in value)


@contextlib.contextmanager
def blaming_types(given: Mapping[str, object]) -> Iterator[None]:
    """Settings reach the engine as text, so "0.5" is a temperature. But where the engine refuses
    one whose type was wrong, the error is also a TypeError."""
    try:
        yield
    except InvalidArgumentError as error:
        for name, value in given.items():
            is_blamed = name in TYPES and re.match(rf"{name}\b", str(error))
            if is_blamed and value is not None and not is_of_type(value, TYPES[name]):
                raise ArgumentTypeError(f"{error}, of type {type(value).__name__}") from None
        raise


@contextlib.contextmanager
def blaming_shapes(**given: object) -> Iterator[None]:
    """The same for the arguments that reach the engine as JSON."""
    try:
        yield
    except InvalidArgumentError:
        for name, value, kinds, expected in shapes_of(given):
            if value is not None and not isinstance(value, kinds):
                found = type(value).__name__
                raise ArgumentTypeError(f"{name} should be {expected}, but is {found}") from None
        raise


def shapes_of(given: Mapping[str, Any]) -> Iterator[tuple[str, object, Any, str]]:
    yield "tools", given.get("tools"), list | tuple, "a list"
    yield "schema", given.get("schema"), Mapping | type | bool, "a dict or a pydantic class"
    yield "chat_template_kwargs", given.get("chat_template_kwargs"), Mapping, "a dict"
    messages = given.get("messages")
    for index, message in enumerate(messages if isinstance(messages, list | tuple) else []):
        yield f"messages[{index}]", message, Mapping, "a dict"
        content = message.get("content") if isinstance(message, Mapping) else None
        yield f"messages[{index}]'s content", content, str | list | tuple, "a string or a list"
