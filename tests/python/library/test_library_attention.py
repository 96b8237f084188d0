"""`lockstep.attention` against a plain float64 loop, and equal for every count of queries."""

import numpy as np
import pytest
from lockstep import InvalidArgumentError, NumericError, attention

from support.program import assert_same_bits

KEYS = 400
COUNTS = [1, 2, 7, 127, 128, 129]
SHAPES = {"published": (24, 2, 256), "odd": (3, 3, 19)}
KINDS = ["unsorted", "repeated", "strided", "masked", "windowed", "mostly empty", "no selection"]


def plain_loop(query, key, value, indices=None, mask=None, window=None, query_offset=None):
    heads, queries, width = query.shape
    offset = key.shape[1] - queries if query_offset is None else query_offset
    output = np.zeros(query.shape)
    for row in range(queries):
        position = offset + row
        ids = range(key.shape[1]) if indices is None else set(indices[row].tolist())
        ids = [j for j in ids if 0 <= j <= position and (window is None or j > position - window)]
        ids = [j for j in ids if mask is None or mask[row, j]]
        for head in range(heads if ids else 0):
            own = head // (heads // len(key))
            scores = key[own, ids].astype(float) @ query[head, row].astype(float) / width**0.5
            weights = np.exp(scores - scores.max())
            output[head, row] = weights / weights.sum() @ value[own, ids].astype(float)
    return output


def draw(shape, kind, count):
    """The last `count` of one set of queries. Half of any selection lies beyond its query."""
    heads, kv_heads, width = SHAPES[shape]
    random = np.random.default_rng(0)
    query = 2 * random.standard_normal((heads, COUNTS[-1], width), np.float32)
    key, value = random.standard_normal((2, kv_heads, KEYS, width), np.float32)
    indices = np.array([random.permutation(KEYS)[:290] for _ in range(COUNTS[-1])])
    extras = {}
    if kind == "repeated":
        indices = random.integers(-1, KEYS, (COUNTS[-1], 500), np.int32)
    elif kind == "strided":
        query, indices = np.asfortranarray(query), indices[:, ::-2]
        key = np.repeat(key, 2, axis=2)[:, :, ::2]
    elif kind in ("masked", "no selection"):
        extras["mask"] = (random.random((COUNTS[-1], KEYS + 16)) < 0.6)[-count:]
    elif kind == "windowed":
        extras["window"] = 50
    elif kind == "mostly empty":
        indices[1::2] = -1
        indices[:-1:4] = KEYS - 1
    if kind != "no selection":
        extras["indices"] = indices[-count:]
    return (query[:, -count:], key, value), extras


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_it_is_close_to_float64_and_the_same_among_other_queries(shape, kind, count):
    arrays, extras = draw(shape, kind, count)
    found, expected = attention(*arrays, **extras, threads=1), plain_loop(*arrays, **extras)
    assert np.linalg.norm(found - expected) < 2e-4 * np.linalg.norm(expected)
    assert not found.view(np.uint32)[expected == 0].any()
    arrays, extras = draw(shape, kind, COUNTS[-1])
    assert_same_bits(found, attention(*arrays, **extras, threads=3)[:, -count:])


@pytest.mark.parametrize("kv", ["f32", "f16", "q8_0", "int8"])
def test_a_set_of_keys_gives_the_same_bits_however_it_is_said(isa, kv):
    arrays, extras = draw("odd", "unsorted", 7)
    mask = np.zeros((7, KEYS), bool)
    np.put_along_axis(mask, extras["indices"], True, axis=1)
    found = attention(*arrays, **extras, kv=kv, isa=isa)
    assert_same_bits(found, attention(*arrays, mask=mask, kv=kv))
    assert_same_bits(found, attention(*arrays, np.arange(KEYS), mask, kv=kv))
    bound = {"f32": 1e-5, "f16": 2e-3, "q8_0": 3e-2, "int8": 3e-2}[kv]
    assert np.linalg.norm(found - plain_loop(*arrays, **extras)) < bound * np.linalg.norm(found)


def test_column_j_is_key_j_in_a_longer_cache_and_what_is_not_seen_is_not_read():
    (query, key, value), _ = draw("odd", "unsorted", 2)
    mask = np.array([1, 0, 1, 1, 0, 1] + [1] * 10, bool)
    expected = attention(query, key[:, :6], value[:, :6], mask=mask)
    reference = plain_loop(query, key[:, :6], value[:, :6], mask=np.stack([mask] * 2))
    assert expected == pytest.approx(reference, abs=1e-5)
    key[:, 6:] = value[:, 1] = np.nan
    assert_same_bits(
        attention(query, key[:, :16], value[:, :16], mask=mask, query_offset=4), expected
    )
    with pytest.raises(NumericError, match="key or value 1"):
        attention(query, key[:, :6], value[:, :6])


def test_batches_and_empty_arrays():
    (query, key, value), extras = draw("odd", "unsorted", 2)
    alone = attention(query, key, value, **extras)
    both = attention([query, -query], [key, key], [value, value], **extras)
    assert_same_bits(both[0], alone)
    assert not attention(query, key, value, np.zeros((2, 0), int)).any()
    assert not attention(query, key[:, :0], value[:, :0]).any()
    assert attention(query[:, :0], key, value).shape == (3, 0, 19)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [[KEYS]]}, "id 400 is out of range"),
        ({"indices": [[-2]]}, "id -2 is out of range"),
        ({"indices": [[2**32]]}, "out of range"),
        ({"indices": np.array([[2**64 - 1]], np.uint64)}, "out of range"),
        ({"indices": [[0.5]]}, "integers"),
        ({"indices": [[1], [2, 3]]}, "ragged"),
        ({"indices": [[1], [2], [3]]}, "does not fit"),
        ({"mask": [True] * 399}, "too short"),
        ({"mask": np.zeros(KEYS)}, "booleans"),
        ({"value": np.zeros((3, 5, 19))}, "found"),
        ({"query": np.zeros((4, 1, 19))}, "equal groups"),
        ({"query": np.zeros((3, 401, 19))}, "401 queries"),
        ({"kv": "f8"}, "f16"),
    ],
)
def test_bad_arguments_are_errors_and_not_reads(changes, message):
    arrays, _ = draw("odd", "unsorted", 2)
    with pytest.raises(InvalidArgumentError, match=message):
        attention(**dict(zip(["query", "key", "value"], arrays, strict=True)) | changes)
