"""A loaded model."""

import json
import os
from collections.abc import Iterable
from collections.abc import Sequence as Listed
from typing import Any, Self, Unpack

from numpy.typing import ArrayLike

from lockstep import _core
from lockstep._answering import Answering
from lockstep._arguments import (
    EngineFlags,
    json_of,
    named_settings,
    path_of,
    text_of,
    token_list,
)
from lockstep._chat import Date
from lockstep._generation import Session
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


class Model(Answering):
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
        super().__init__(date)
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
