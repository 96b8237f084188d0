"""A loaded model."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from lockstep import _core
from lockstep._arguments import EngineFlags, Sampling, json_of, named_settings, text_of, token_list
from lockstep._generation import Completion, Session, Stream, results_of
from lockstep._scoring import ForwardOutput, Sequence, run_forward
from lockstep.errors import InvalidArgumentError

Prompt = str | list[int]
Prompts = list[str] | list[list[int]] | list[Prompt]
Conversation = str | list[dict[str, Any]]
Conversations = list[str] | list[list[dict[str, Any]]] | list[Conversation]
Answers = Completion | Stream | list[Completion] | list[Stream]

TOOL_CHOICES = ("auto", "none", "required")


class GenerateOptions(Sampling, total=False):
    schema: Mapping[str, Any] | None  # a JSON Schema that the answer must follow


class ChatOptions(GenerateOptions, total=False):
    tools: list[dict[str, Any]] | None  # in OpenAI's shape
    tool_choice: Literal["auto", "none", "required"] | None
    chat_template_kwargs: Mapping[str, Any] | None


def items_of(name: str, value: object) -> list[Any] | None:
    """Those of a batch. None for a single text, list of token ids or list of messages."""
    if isinstance(value, str):
        return None
    if not isinstance(value, list | tuple | np.ndarray):
        raise TypeError(f"{name} should be a string or a list, but is {type(value).__name__}")
    is_batch = all(isinstance(item, str | list | tuple | np.ndarray) for item in value)
    return list(value) if is_batch else None


def path_of(path: str | os.PathLike[str]) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise InvalidArgumentError("the path has a null byte")
    return name


class Model:
    """Any number of threads may share one. No result depends on what else it is doing."""

    def __init__(
        self, path_or_id: str | os.PathLike[str], **engine_flags: Unpack[EngineFlags]
    ) -> None:
        """Loads a GGUF file, a checkpoint's folder or a hub id, which it first downloads."""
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
        return self._engine.fingerprint()

    def tokenize(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        return self._engine.tokenize(text_of("text", text), bool(add_special_tokens))

    def detokenize(self, ids: ArrayLike) -> str:
        return self._engine.detokenize(token_list("ids", ids, self.vocab_size))

    @overload
    def generate(
        self, prompt: Prompt, *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> Completion: ...
    @overload
    def generate(
        self, prompt: Prompt, *, stream: Literal[True], **options: Unpack[GenerateOptions]
    ) -> Stream: ...
    @overload
    def generate(
        self, prompt: Prompts, *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> list[Completion]: ...
    @overload
    def generate(
        self, prompt: Prompts, *, stream: Literal[True], **options: Unpack[GenerateOptions]
    ) -> list[Stream]: ...
    def generate(
        self, prompt: Prompt | Prompts, *, stream: bool = False, **options: Unpack[GenerateOptions]
    ) -> Answers:
        """Continues a text or a list of token ids, or each of a list of them."""
        schema = json_of(options.pop("schema", None))
        batch = items_of("prompt", prompt)
        requests = [
            _core.Request.of_tokens(
                self.tokenize(each, add_special_tokens=True)
                if isinstance(each, str)
                else token_list("prompt", each, self.vocab_size),
                schema,
            )
            for each in ([prompt] if batch is None else batch)
        ]
        return self._answer(requests, options, stream, batch is not None)

    @overload
    def chat(
        self,
        messages: Conversation,
        *,
        stream: Literal[False] = False,
        **options: Unpack[ChatOptions],
    ) -> Completion: ...
    @overload
    def chat(
        self, messages: Conversation, *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...
    @overload
    def chat(
        self,
        messages: Conversations,
        *,
        stream: Literal[False] = False,
        **options: Unpack[ChatOptions],
    ) -> list[Completion]: ...
    @overload
    def chat(
        self, messages: Conversations, *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> list[Stream]: ...
    def chat(
        self,
        messages: Conversation | Conversations,
        *,
        stream: bool = False,
        **options: Unpack[ChatOptions],
    ) -> Answers:
        """Answers a list of messages or one user's text, or each of a list of them."""
        tools = json_of(options.pop("tools", None) or None)
        variables = json_of(options.pop("chat_template_kwargs", None))
        schema = json_of(options.pop("schema", None))
        choice = options.pop("tool_choice", None) or "auto"
        if choice not in TOOL_CHOICES:
            raise InvalidArgumentError(f"tool_choice should be in {TOOL_CHOICES}, not {choice!r}")
        batch = items_of("messages", messages)
        requests = []
        for each in [messages] if batch is None else batch:
            listed = [{"role": "user", "content": each}] if isinstance(each, str) else each
            requests.append(
                self._engine.chat_request(
                    json_of(listed), tools, variables, schema, TOOL_CHOICES.index(choice)
                )
            )
        return self._answer(requests, options, stream, batch is not None)

    def _answer(
        self, requests: list[_core.Request], sampling: Sampling, stream: bool, is_batch: bool
    ) -> Answers:
        engine = self._engine
        submitted = engine.submit(requests, named_settings(sampling))
        streams = [
            Stream(engine, each, request.prompt())
            for each, request in zip(submitted, requests, strict=True)
        ]
        answers = streams if stream else results_of(streams)
        return answers if is_batch else answers[0]

    def forward(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        logits_to_keep: int = 0,
        *,
        top_logprobs: int = 0,
    ) -> ForwardOutput:
        """The logits of a batch, and with labels its loss, as `transformers` gives them.

        Pads may stand anywhere: a row is computed as its real tokens alone. `logits_to_keep` trims
        only the logits, to the last so many columns.
        """
        return run_forward(
            self._engine, None, input_ids, attention_mask, labels, logits_to_keep, top_logprobs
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
        self._engine.save_session(path_of(path), json_of(session.messages), tokens, salt)

    def open_session(self, path: str | os.PathLike[str], *, cache_salt: str = "") -> Session:
        """Reads a conversation, and caches its state, so that what continues it starts at once."""
        messages, tokens = self._engine.open_session(
            path_of(path), text_of("cache_salt", cache_salt)
        )
        return Session(json.loads(messages), tokens)

    def flush_stores(self) -> None:
        """Waits until `cache_dir` and `cache_url` have been given what has been computed."""
        self._engine.flush_stores()
