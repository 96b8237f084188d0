"""Checking the types and shapes of arguments, and giving them the forms that the engine takes."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Literal, SupportsIndex, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lockstep.errors import ArgumentTypeError, InvalidArgumentError

Ids = NDArray[np.int64]


class EncoderFlags(TypedDict, total=False):
    """The engine flags that apply to an encoder. Sizes are bytes, or text such as "512M"."""

    quant: Literal["none", "q8_0", "q4_0"] | None
    kv: Literal["f16", "f32", "q8_0", "int8"] | None
    activations: Literal["int8", "f32", "bf16"] | None
    device: str | None
    gpu_ram: int | str | None
    threads: int | None
    isa: Literal["scalar", "avx2", "avxvnni", "avx512", "neon"] | None
    chunk: int | None
    ctx: int | None
    weight_ram: int | str | None


class EngineFlags(EncoderFlags, total=False):
    """All of the command's engine flags."""

    parallel: int | None
    no_prefix_cache: bool | None
    cache_ram: int | str | None
    snapshot_ram: int | str | None
    cache_dir: str | os.PathLike[str] | None
    cache_dir_size: int | str | None
    cache_url: str | None
    cache_timeout: float | None
    cache_expiry: int | None
    draft: str | os.PathLike[str] | None
    draft_depth: int | None
    chat_template: str | os.PathLike[str] | None
    mmproj: str | os.PathLike[str] | None
    image_tokens: int | None


class Sampling(TypedDict, total=False):
    """What is left out, or None, is as the checkpoint says."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | Sequence[int | None] | None  # for a batch, one for all or one for each prompt
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    stop: str | Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    ignore_eos: bool | None
    logprobs: int | None
    cache_salt: str | None
    receipt: bool | None


def text_of(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} should be a string, but is {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} has a lone surrogate at {error.start}") from None
    return value


def path_of(path: str | os.PathLike[str]) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise InvalidArgumentError("the path has a null byte")
    return name


def named_settings(given: Mapping[str, object]) -> list[tuple[str, str]]:
    pairs = []
    for name, value in given.items():
        values = [] if value is None else [value]
        if name == "logit_bias" and isinstance(value, Mapping):
            values = [f"{token}={bias}" for token, bias in value.items()]
        elif name == "stop_token_ids" and isinstance(value, list | tuple):
            values = list(value)
        elif name == "stop" and value is not None:
            strings = value if isinstance(value, list | tuple) else [value]
            values = [text_of(name, string) for string in strings]
        pairs += [(name, text_of(name, str(each))) for each in values]
    return pairs


def json_of(value: object) -> str:
    """Empty for None."""
    try:
        return "" if value is None else json.dumps(value)
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None


def schema_of(schema: object) -> str:
    """The JSON of a schema, or of a pydantic class's."""
    if isinstance(schema, type) and hasattr(schema, "model_json_schema"):
        return json_of(schema.model_json_schema())
    if isinstance(schema, type):
        raise ArgumentTypeError(
            f"schema should be a dict or a pydantic class, not {schema.__name__}"
        )
    return json_of(schema)


def whole_number(name: str, value: object, most: int) -> int:
    if not isinstance(value, SupportsIndex):
        raise ArgumentTypeError(f"{name} should be an integer, but is {type(value).__name__}")
    number = operator.index(value)
    if not 0 <= number <= most:
        raise InvalidArgumentError(f"{name} should be from 0 to {most}, but is {number}")
    return number


def rows_of(name: str, value: ArrayLike) -> Ids:
    """A copy with the shape [rows, columns]. A flat list is one row."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InvalidArgumentError(
            f"{name} is ragged: its rows differ in length; pad them, and give an attention_mask"
        ) from None
    if array.ndim not in (1, 2) or array.size == 0:
        raise InvalidArgumentError(
            f"{name} should be [rows, columns] and not empty, but has the shape {array.shape}"
        )
    is_mask = name == "attention_mask"
    if array.dtype.kind not in "iu" and not (is_mask and np.isin(array, (0, 1)).all()):
        expected = "only 0 and 1" if is_mask else "64-bit integers"
        # Python's own integers make an array of objects if one is too large.
        is_mistyped = not is_mask and not all(
            isinstance(each, int) for each in array.astype(object).flat
        )
        error = ArgumentTypeError if is_mistyped else InvalidArgumentError
        raise error(f"{name} should hold {expected}, but is of type {array.dtype}")
    if array.max() > np.iinfo(np.int64).max:
        raise InvalidArgumentError(f"{name} holds {array.max()}, which is out of range")
    return np.array(array, dtype=np.int64, order="C", ndmin=2)


def token_list(name: str, value: ArrayLike, vocabulary: int) -> list[int]:
    if isinstance(value, list | tuple) and not value or getattr(value, "shape", None) == (0,):
        return []
    rows = rows_of(name, value)
    if len(rows) > 1:
        raise InvalidArgumentError(f"{name} should be one row, but has the shape {rows.shape}")
    tokens: list[int] = rows[0].tolist()
    for token in tokens:
        if not 0 <= token < vocabulary:
            raise InvalidArgumentError(
                f"token id {token} is out of range: the model has ids 0 to {vocabulary - 1}"
            )
    return tokens
