"""A loaded embedding model or reranker."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray

from lockstep import _core
from lockstep._arguments import EncoderFlags, named_settings, text_of, whole_number
from lockstep._messages import blaming_types
from lockstep.errors import ArgumentTypeError, InvalidArgumentError


@dataclass(frozen=True)
class Ranked:
    index: int  # among the documents that were given
    score: float
    document: str


def text_list(name: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise ArgumentTypeError(
            f"{name} should be a list of strings, but is {type(texts).__name__}"
        )
    return [text_of(f"{name}[{index}]", text) for index, text in enumerate(texts)]


class Encoder:
    """Any number of threads may share one. No result depends on what it is batched with."""

    def __init__(self, path_or_id: str | os.PathLike[str], **flags: Unpack[EncoderFlags]) -> None:
        """Loads a GGUF file, a checkpoint's folder or a hub id, which it first downloads."""
        with blaming_types(flags):
            self._loaded: _core.Encoder | None = _core.Encoder.load(
                os.fsencode(path_or_id), named_settings(flags)
            )

    @property
    def _encoder(self) -> _core.Encoder:
        if self._loaded is None:
            raise InvalidArgumentError("the encoder has been closed")
        return self._loaded

    def close(self) -> None:
        self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def dimensions(self) -> int:
        return self._encoder.info()[0]

    @property
    def max_tokens(self) -> int:
        """Of one input, with its prompt and its special tokens."""
        return self._encoder.info()[1]

    @property
    def prompts(self) -> dict[str, str]:
        return self._encoder.info()[2]

    @property
    def fingerprint(self) -> str:
        """Encoders that share it give the same results for the same tokens, on any machine."""
        return self._encoder.fingerprint()

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        prompt: str | None = None,
        truncate: bool = False,
        dimensions: int | None = None,
        normalize: bool | None = None,
    ) -> NDArray[np.float32]:
        """One row for each text, or a single vector for a single string."""
        settings = {
            "prompt_name": prompt_name,
            "prompt": prompt,
            "truncate": truncate,
            "dimensions": dimensions,
            "normalize": normalize,
        }
        listed = text_list("texts", [texts] if isinstance(texts, str) else texts)
        with blaming_types(settings):
            values, width = self._encoder.embed(listed, named_settings(settings))
        return values if isinstance(texts, str) else values.reshape(-1, width)

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_n: int | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        truncate: bool = False,
    ) -> list[Ranked]:
        """The documents from the most relevant down. Ties keep their order."""
        texts = text_list("documents", documents)
        count = len(texts) if top_n is None else whole_number("top_n", top_n, sys.maxsize)
        settings = {"prompt_name": prompt_name, "prompt": prompt, "truncate": truncate}
        with blaming_types(settings):
            ranking = self._encoder.rerank(text_of("query", query), texts, named_settings(settings))
        return [Ranked(index, score, texts[index]) for index, score in ranking[:count]]
