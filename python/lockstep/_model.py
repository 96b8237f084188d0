"""A loaded model."""

import asyncio
import json
import os
from collections.abc import Iterable, Mapping
from collections.abc import Sequence as Listed
from dataclasses import replace
from typing import Any, Literal, Self, Unpack, overload

from numpy.typing import ArrayLike

from lockstep import _core
from lockstep._arguments import (
    EngineFlags,
    Sampling,
    json_of,
    named_settings,
    path_of,
    schema_of,
    text_of,
    token_list,
)
from lockstep._batches import Batch, items_of, paired, submit
from lockstep._chat import ChatPlanner, Conversation, Date, seconds_of
from lockstep._generation import Completion, Question, Session, Stream
from lockstep._images import (
    Images,
    PromptImage,
    image_parts,
    placed_images,
    prompt_images,
    with_session_images,
)
from lockstep._messages import blaming_types
from lockstep._receipts import Receipt, Verdict, parsed_receipts, verdicts_of
from lockstep._scoring import ForwardOutput, Sequence, run_forward
from lockstep.errors import InvalidArgumentError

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


class Model:
    """Any number of threads may share one. No result depends on what else it is doing."""

    def __init__(
        self,
        path_or_id: str | os.PathLike[str],
        *,
        date: Date | None = None,
        **engine_flags: Unpack[EngineFlags],
    ) -> None:
        """Loads a GGUF file, a checkpoint's folder or a hub id, which it first downloads.

        `date` is what the chat template sees as today, unless a call gives its own.
        """
        self._seconds = seconds_of(date)
        self._has_warned_of_date = False
        with blaming_types(engine_flags):
            self._loaded: _core.Engine | None = _core.Engine.load(
                os.fsencode(path_or_id), named_settings(engine_flags)
            )
        self._process = os.getpid()

    @property
    def _engine(self) -> _core.Engine:
        if self._loaded is None:
            raise InvalidArgumentError("the model has been closed")
        return self._loaded

    def close(self) -> None:
        """Frees its memory, once its streams and sequences have gone too."""
        engine, self._loaded = self._loaded, None
        if engine is not None and self._process == os.getpid():
            engine.flush_stores()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def vocab_size(self) -> int:
        return self._engine.limits()[0]

    @property
    def context_length(self) -> int:
        return self._engine.limits()[1]

    @property
    def fingerprint(self) -> str:
        """Models that share it give the same logits, on any machine."""
        return self._engine.fingerprint([])

    def fingerprint_with(self, images: Images) -> str:
        """That of answers about these pictures, which also covers the tower and their caps."""
        return self._engine.fingerprint(placed_images(images))

    @property
    def reads_images(self) -> bool:
        return self._engine.reads_images()

    @property
    def image_marker(self) -> str:
        """What stands for a picture in a text. Raises the reason if the model reads none."""
        return self._engine.image_marker()

    def image_prompt(self, text: str, images: Images) -> tuple[list[int], list[PromptImage]]:
        """The token ids of a text with pictures, and the pictures with their places in them."""
        ids, placed = self._placed(text_of("text", text), images)
        return ids, prompt_images(placed)

    def _placed(self, prompt: Any, images: object) -> tuple[list[int], list[_core.PromptImage]]:
        placed = placed_images(images)
        if not isinstance(prompt, str):
            return token_list("prompt", prompt, self.vocab_size), placed
        if not placed:
            return self.tokenize(prompt, add_special_tokens=True), placed
        if self.image_marker not in prompt:
            prompt = self.image_marker * len(placed) + prompt
        request = self._engine.image_request(text_of("prompt", prompt), placed)
        return request.prompt(), request.images()

    def tokenize(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        return self._engine.tokenize(text_of("text", text), bool(add_special_tokens))

    def detokenize(self, ids: ArrayLike) -> str:
        return self._engine.detokenize(token_list("ids", ids, self.vocab_size))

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
        return batch.shaped(batch.streams) if stream else await batch.aresults()

    def _continue(self, prompt: object, options: dict[str, Any]) -> Batch:
        schema = options.pop("schema", None)
        batch = items_of("prompt", prompt)
        questions = [
            Question(
                _core.Request.of_tokens(*self._placed(each, images), schema_of(schema)), schema
            )
            for each, images in paired(prompt, batch, options.pop("images", None))
        ]
        return submit(self._engine, questions, options, batch is not None)

    def _reply(self, messages: object, options: dict[str, Any]) -> Batch:
        engine, schema = self._engine, options.pop("schema", None)
        planner = ChatPlanner.taking_from(options, schema_of(schema), self._seconds)
        batch = items_of("messages", messages)
        questions = []
        for each, images in paired(messages, batch, options.pop("images", None)):
            request, prefill = planner.request(engine, each, images)
            if not self._has_warned_of_date:
                self._has_warned_of_date = planner.warn_of_date(engine, each, images, request)
            questions.append(Question(request, schema, prefill))
        return submit(engine, questions, options, batch is not None)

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
        return self._engine.detokenize(request.prompt())

    def verify(self, receipt: Receipt) -> Verdict:
        """Whether this model, as it is loaded, wrote the answer that the receipt records."""
        return self.verify_all([receipt])[0]

    def verify_all(self, receipts: Iterable[Receipt]) -> list[Verdict]:
        """The same for many at once, which share the work on their common prefixes."""
        return verdicts_of(self._engine, parsed_receipts(receipts))

    def forward(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        logits_to_keep: int = 0,
        *,
        top_logprobs: int = 0,
        images: Images | Listed[Images | None] | None = None,
    ) -> ForwardOutput:
        """The logits of a batch, and with labels its loss, as `transformers` gives them.

        Pads may stand anywhere: a row is computed as its real tokens alone. `logits_to_keep` trims
        only the logits, to the last so many columns. `images` has the pictures of each row.
        """
        return run_forward(
            self._engine,
            None,
            input_ids,
            attention_mask,
            labels,
            logits_to_keep,
            top_logprobs,
            images,
        )

    __call__ = forward

    def sequence(self) -> Sequence:
        """An empty one."""
        return Sequence(self._engine, _core.TokenSequence())

    def save_session(
        self, path: str | os.PathLike[str], session: Session, *, cache_salt: str = ""
    ) -> None:
        """Writes a conversation with its state. It replaces no file but a whole session."""
        tokens = token_list("tokens", session.tokens, self.vocab_size)
        salt = text_of("cache_salt", cache_salt)
        messages = session.messages
        if self.reads_images:
            if tokens and not session.images and image_parts(messages or []):
                raise InvalidArgumentError(
                    "the session's messages have pictures; set its images to the last answer's "
                    "prompt_images"
                )
            messages = with_session_images(messages, session.images)
        images = placed_images(session.images)
        self._engine.save_session(path_of(path), json_of(messages), tokens, images, salt)

    def open_session(self, path: str | os.PathLike[str], *, cache_salt: str = "") -> Session:
        """Reads a conversation, and caches its state, so that what continues it starts at once."""
        messages, tokens, images = self._engine.open_session(
            path_of(path), text_of("cache_salt", cache_salt)
        )
        return Session(json.loads(messages), tokens, prompt_images(images))

    def flush_stores(self) -> None:
        """Waits until `cache_dir` and `cache_url` have been given what has been computed."""
        self._engine.flush_stores()
