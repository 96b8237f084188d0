"""Answers, whole or as they come."""

import asyncio
import hashlib
import json
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from lockstep import _core
from lockstep._images import PromptImage, prompt_images
from lockstep.errors import LimitError

REASONING, TEXT, CALL = range(3)
# A wait in the engine cannot be interrupted, so Ctrl-C is looked for this often.
WAIT_MILLISECONDS = 50
# A coroutine looks for news this often. It needs no thread, so any number can wait at once.
POLL_SECONDS = 0.005


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = field(default="", compare=False)  # the same whenever the answer is repeated

    def result(self, content: object) -> dict[str, Any]:
        """The message that answers the call. What is not a string is sent as JSON."""
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": text}


@dataclass(frozen=True)
class Completion:
    """Two are equal if their answers and any logprobs are. Nothing else is compared."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[int]  # with the one that ended the answer
    finish_reason: Literal["end_token", "stop_string", "max_tokens", "context_full", "cancelled"]
    seed: int = field(compare=False)
    logprobs: list[float]  # of each token, if they were asked for
    top_logprobs: list[dict[int, float]]
    prompt_tokens: int = field(compare=False)
    cached_tokens: int = field(compare=False)
    computed_tokens: int = field(compare=False)
    drafted_tokens: int = field(compare=False)
    accepted_tokens: int = field(compare=False)
    prompt_ids: list[int] = field(default_factory=list, repr=False, compare=False)
    # The pictures, with their places in `prompt_ids`.
    prompt_images: list[PromptImage] = field(default_factory=list, repr=False, compare=False)
    # One for each tile of a picture that had to be encoded.
    tower_passes: int = field(default=0, compare=False)
    receipt: dict[str, Any] | None = field(default=None, repr=False, compare=False)  # if asked for
    prefill: str = field(default="", repr=False, compare=False)  # the message that `text` continues

    # It is no field, so that dataclasses.asdict() gives only what JSON can hold.
    _schema = None

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message in OpenAI's shape, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.prefill + self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            function = {"name": call.name, "arguments": arguments}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        return message

    @property
    def parsed(self) -> Any:
        """The answer as an instance of the schema's pydantic class, or else as its JSON's value.

        None without a schema, or if the model called tools instead.
        """
        schema: Any = self._schema
        if schema is None or self.tool_calls:
            return None
        if self.finish_reason != "end_token":
            raise LimitError(f"the answer ended early, by {self.finish_reason}, so it is not whole")
        if isinstance(schema, type) and hasattr(schema, "model_validate_json"):
            return schema.model_validate_json(self.text)
        return json.loads(self.text)


@dataclass(frozen=True)
class Question:
    request: _core.Request
    schema: object = None
    prefill: str = ""


@dataclass
class Session:
    """A conversation, to save with its state. `tokens` are its last prompt's, then its answer's."""

    messages: list[dict[str, Any]] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    images: list[PromptImage] = field(default_factory=list, compare=False)  # of that prompt


class Stream(Iterator[str], AsyncIterator[str]):
    """The pieces of an answer's text, for `for` or `async for`.

    Dropping it, or leaving a `with` block, cancels it.
    """

    def __init__(self, engine: _core.Engine, answer: _core.Answer, question: Question) -> None:
        self._question = question
        self._engine = engine  # which would cancel the answer if it went
        self._answer = answer
        self._parts: list[tuple[int, str, str]] = []
        self._unread: deque[str] = deque()
        self._has_ended = False

    def _read(self, wait_milliseconds: int = WAIT_MILLISECONDS) -> None:
        try:
            parts, self._has_ended = self._answer.read(wait_milliseconds)
            self._parts += parts
            self._unread.extend(text for kind, text, _ in parts if kind == TEXT)
        except BaseException:
            self.cancel()
            raise

    async def _read_soon(self) -> None:
        try:
            await asyncio.sleep(POLL_SECONDS)
        except BaseException:
            self.cancel()
            raise
        if not self._has_ended:  # another task may have read the end meanwhile
            self._read(0)

    def __next__(self) -> str:
        while not self._unread:
            if self._has_ended:
                raise StopIteration
            self._read()
        return self._unread.popleft()

    async def __anext__(self) -> str:
        while not self._unread:
            if self._has_ended:
                raise StopAsyncIteration
            await self._read_soon()
        return self._unread.popleft()

    def result(self) -> Completion:
        """Waits for the end, and gives all of the answer, read or not."""
        while not self._has_ended:
            self._read()
        request, summary = self._question.request, self._answer.summary()
        completion = Completion(
            text="".join(text for kind, text, _ in self._parts if kind == TEXT),
            reasoning="".join(text for kind, text, _ in self._parts if kind == REASONING),
            tool_calls=self._calls(summary["tokens"]),
            prompt_ids=request.prompt(),
            prompt_images=prompt_images(request.images()),
            receipt=json.loads(self._answer.receipt()),
            prefill=self._question.prefill,
            **summary,
        )
        object.__setattr__(completion, "_schema", self._question.schema)
        return completion

    async def aresult(self) -> Completion:
        while not self._has_ended:
            await self._read_soon()
        return self.result()

    def _calls(self, tokens: list[int]) -> list[ToolCall]:
        """Their ids come from the prompt and the answer, so a repeated conversation is the same."""
        calls = [(tool, json.loads(text)) for kind, text, tool in self._parts if kind == CALL]
        if not calls:
            return []
        turn = hashlib.sha256(repr(self._question.request.prompt() + tokens).encode()).hexdigest()
        return [ToolCall(*call, f"call_{turn[:12]}_{index}") for index, call in enumerate(calls)]

    def cancel(self) -> None:
        self._answer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
