"""The engine's attention as a function, for testing other kernels against."""

import sys
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lockstep import _core
from lockstep._arguments import named_settings, whole_number
from lockstep.errors import InvalidArgumentError


def array_of(name: str, value: ArrayLike, kinds: str, expected: str) -> NDArray[np.generic]:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InvalidArgumentError(f"{name} is ragged: its rows differ in length") from None
    if array.size > 0 and array.dtype.kind not in kinds:
        raise InvalidArgumentError(f"{name} should hold {expected}, but is of type {array.dtype}")
    return array


def for_each_query(
    name: str, array: NDArray[np.generic], shape: tuple[int, ...]
) -> NDArray[np.generic]:
    """Broadcast to [*shape, its own last axis]."""
    try:
        return np.broadcast_to(array, (*shape, array.shape[-1]))
    except (ValueError, IndexError):
        raise InvalidArgumentError(
            f"{name} has the shape {array.shape}, which does not fit {shape} and one more axis"
        ) from None


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    indices: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    query_offset: int | None = None,
    window: int | None = None,
    scale: float | None = None,
    kv: Literal["f16", "f32", "q8_0", "int8"] = "f32",
    threads: int | None = None,
    isa: Literal["scalar", "avx2", "avxvnni", "avx512", "neon"] | None = None,
) -> NDArray[np.float32]:
    """Causal attention over selected keys, with the engine's own arithmetic.

    `query` is [..., heads, queries, width], and so is the result. `key` and `value` are
    [..., kv_heads, keys, width]. Query i stands at position `query_offset + i`; by default the last
    query stands at the last key. It attends to the keys that are no later than it, within its
    `window`, among its `indices` and true in its `mask`. Where there is none, the result is zeros.

    `indices` is [..., queries, any count], in any order and perhaps repeated, with -1 for none.
    `mask` is [..., queries, keys or more]. Both are broadcast, and all heads share them.
    """
    q, k, v = (
        array_of(name, each, "fiu", "numbers")
        for name, each in (("query", query), ("key", key), ("value", value))
    )
    fits = q.ndim == k.ndim >= 3 and k.shape == v.shape
    if not fits or (q.shape[:-3], q.shape[-1]) != (k.shape[:-3], k.shape[-1]):
        raise InvalidArgumentError(
            "expected query [..., heads, queries, width], and key and value"
            f" [..., kv_heads, keys, width], found {q.shape}, {k.shape} and {v.shape}"
        )
    rows = (*q.shape[:-3], q.shape[-2])
    ids = shown = None
    if indices is not None:
        ids = for_each_query("indices", array_of("indices", indices, "iu", "integers"), rows)
        if ids.size > 0 and int(ids.max()) > sys.maxsize:
            raise InvalidArgumentError(f"indices holds {ids.max()}, which is out of range")
    if mask is not None:
        shown = for_each_query("mask", array_of("mask", mask, "biu", "booleans"), rows)
    if query_offset is not None:
        query_offset = whole_number("query_offset", query_offset, sys.maxsize)
    reach = whole_number("window", window or 0, sys.maxsize)
    settings = named_settings({"kv": kv, "threads": threads, "isa": isa})

    output = np.empty(q.shape, np.float32)
    for item in np.ndindex(q.shape[:-3]):
        by_token = [
            np.array(each[item].swapaxes(0, 1), np.float32, order="C") for each in (q, k, v)
        ]
        own_ids = None if ids is None else np.ascontiguousarray(ids[item], np.int64)
        own_mask = None
        if shown is not None:
            distinct = shown[item][:1] if shown.strides[-2] == 0 else shown[item]
            own_mask = np.ascontiguousarray(distinct, np.bool_).view(np.uint8)
        result = _core.attention(
            by_token[0],
            by_token[1],
            by_token[2],
            own_ids,
            own_mask,
            query_offset,
            reach,
            scale,
            settings,
        )
        output[item] = result.reshape(by_token[0].shape).swapaxes(0, 1)
    return output
