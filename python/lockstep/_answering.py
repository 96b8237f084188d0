"""The methods of a Model that make answers."""

import asyncio
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from collections.abc import Sequence as Listed
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

from lockstep import _core
from lockstep._arguments import (
    Sampling,
    schema_of,
)
from lockstep._batches import Batch, items_of, paired, submit
from lockstep._chat import ChatPlanner, Conversation, Date, seconds_of
from lockstep._generation import Completion, Question, Stream
from lockstep._images import (
    Images,
)
from lockstep._messages import blaming_shapes
from lockstep.errors import InvalidArgumentError, UnpinnedDateWarning

Prompt = str | list[int]
Prompts = list[str] | list[list[int]] | list[Prompt]
Conversations = list[str] | list[list[dict[str, Any]]] | list[Conversation]


class GenerateOptions(Sampling, total=False):
    schema: Mapping[str, Any] | type | None  # a JSON Schema or a pydantic class, for the answer
    images: Images | Listed[Images | None] | None  # for a batch, those of each prompt


class ChatOptions(GenerateOptions, total=False):
    system: str | None
    tools: list[dict[str, Any]] | None  # in OpenAI's shape
    tool_choice: str | Mapping[str, Any] | None  # "auto", "none", "required", or a tool
    chat_template_kwargs: Mapping[str, Any] | None
    date: Date | None  # what the template sees as today
    continue_final_message: bool | None


class Answering(ABC):
    def __init__(self, date: Date | None) -> None:
        self._seconds = seconds_of(date)
        self._has_printed_today = self._has_warned_of_date = False

    @property
    @abstractmethod
    def _engine(self) -> _core.Engine: ...

    @abstractmethod
    def _placed(self, prompt: Any, images: object) -> tuple[list[int], list[_core.PromptImage]]:
        """The ids of a prompt to continue, and its pictures with their places."""

    @overload
    def generate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> Completion: ...
    @overload
    def generate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> Stream: ...
    @overload
    def generate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[False] = False,
        n: int,
        **options: Unpack[GenerateOptions],
    ) -> list[Completion]: ...
    @overload
    def generate(
        self,
        prompt: Prompts,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> list[Completion]: ...
    @overload
    def generate(
        self,
        prompt: Prompts,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> list[Stream]: ...
    @overload
    def generate(
        self,
        prompt: Prompt | Prompts,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Any: ...
    def generate(
        self,
        prompt: Prompt | Prompts,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Any:
        """Continues a text or a list of token ids, or each of a list of them.

        `images` go where the text has `image_marker`, or else before it. With `n`, each prompt gets
        a list of so many answers.
        """
        batch = self._continue(prompt, {**options, "n": n})
        return batch.shaped(batch.streams) if stream else batch.results()

    @overload
    def chat(
        self,
        messages: Conversation,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> Completion: ...
    @overload
    def chat(
        self,
        messages: Conversation,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream: ...
    @overload
    def chat(
        self,
        messages: Conversation,
        *,
        stream: Literal[False] = False,
        n: int,
        **options: Unpack[ChatOptions],
    ) -> list[Completion]: ...
    @overload
    def chat(
        self,
        messages: Conversations,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> list[Completion]: ...
    @overload
    def chat(
        self,
        messages: Conversations,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> list[Stream]: ...
    @overload
    def chat(
        self,
        messages: Conversation | Conversations,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Any: ...
    def chat(
        self,
        messages: Conversation | Conversations,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Any:
        """Answers a list of messages or one user's text, or each of a list of them.

        `images` fill the parts {"type": "image"} that have no picture, or else go before the text
        of the user's last message. With `n`, each conversation gets a list of so many answers.
        """
        batch = self._reply(messages, {**options, "n": n})
        self._warn_of_date()
        return batch.shaped(batch.streams) if stream else batch.results()

    @overload
    async def agenerate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> Completion: ...
    @overload
    async def agenerate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[GenerateOptions],
    ) -> Stream: ...
    @overload
    async def agenerate(
        self,
        prompt: Prompt | Prompts,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Any: ...
    async def agenerate(
        self,
        prompt: Prompt | Prompts,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Any:
        """`generate` for asyncio. Cancelling the task cancels its answers."""
        batch = await asyncio.to_thread(self._continue, prompt, {**options, "n": n})
        return batch.shaped(batch.streams) if stream else await batch.aresults()

    @overload
    async def achat(
        self,
        messages: Conversation,
        *,
        stream: Literal[False] = False,
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> Completion: ...
    @overload
    async def achat(
        self,
        messages: Conversation,
        *,
        stream: Literal[True],
        n: None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream: ...
    @overload
    async def achat(
        self,
        messages: Conversation | Conversations,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Any: ...
    async def achat(
        self,
        messages: Conversation | Conversations,
        *,
        stream: bool = False,
        n: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Any:
        """`chat` for asyncio. Cancelling the task cancels its answers."""
        batch = await asyncio.to_thread(self._reply, messages, {**options, "n": n})
        self._warn_of_date()
        return batch.shaped(batch.streams) if stream else await batch.aresults()

    def _continue(self, prompt: object, options: dict[str, Any]) -> Batch:
        schema = options.pop("schema", None)
        batch = items_of("prompt", prompt)
        with blaming_shapes(schema=schema):
            questions = [
                Question(
                    _core.Request.of_tokens(*self._placed(each, images), schema_of(schema)), schema
                )
                for each, images in paired(prompt, batch, options.pop("images", None))
            ]
        return submit(self._engine, questions, options, batch is not None)

    def _reply(self, messages: object, options: dict[str, Any]) -> Batch:
        engine, schema = self._engine, options.pop("schema", None)
        shapes = {name: options.get(name) for name in ("tools", "chat_template_kwargs")}
        planner = ChatPlanner.taking_from(options, schema_of(schema), self._seconds)
        batch = items_of("messages", messages)
        questions = []
        for each, images in paired(messages, batch, options.pop("images", None)):
            with blaming_shapes(messages=each, schema=schema, **shapes):
                request, prefill = planner.request(engine, each, images)
            if not self._has_printed_today:
                self._has_printed_today = planner.prints_today(engine, each, images, request)
            questions.append(Question(request, schema, prefill))
        return submit(engine, questions, options, batch is not None)

    def _warn_of_date(self) -> None:
        """Public methods call it themselves, so that the warning names their caller."""
        if self._has_printed_today and not self._has_warned_of_date:
            self._has_warned_of_date = True
            message = "the chat template prints today's date, so this answer may change tomorrow"
            warnings.warn(
                f'{message}; pin it with date="YYYY-MM-DD"', UnpinnedDateWarning, stacklevel=3
            )

    def render(
        self,
        messages: Conversation,
        *,
        add_generation_prompt: bool = True,
        **options: Unpack[ChatOptions],
    ) -> str:
        """The prompt that `chat` would give the model. Options of sampling make no difference."""
        rest: dict[str, Any] = dict(options)
        planner = ChatPlanner.taking_from(rest, "", self._seconds)
        if unknown := rest.keys() - ChatOptions.__optional_keys__:
            raise InvalidArgumentError(f"there is no argument {min(unknown)!r}")
        planner = replace(planner, adds_generation_prompt=bool(add_generation_prompt))
        request, _ = planner.request(self._engine, messages, rest.get("images"))
        self._has_printed_today |= planner.prints_today(
            self._engine, messages, rest.get("images"), request
        )
        self._warn_of_date()
        return self._engine.detokenize(request.prompt())
