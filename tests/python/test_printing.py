"""Printed values against NumPy's own str(), and JSON against Python's reader."""

import json

import numpy as np
import pytest
from harness import DTYPES, Store, same_bits, tool

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype.name != "bfloat16"]
SHAPES = [
    (),
    (1,),
    (7,),
    (100,),
    (1000,),
    (1001,),
    (0,),
    (2, 0, 3),
    (3, 40),
    (6, 200),
    (7, 200),
    (2, 3, 4),
    (11, 10, 12),
    (2, 1, 3, 2),
    (2, 7, 2, 7, 7),
    (1,) * 30 + (2, 3),
]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def floats(rng, shape):
    scale = 10.0 ** rng.choice([0, 0, 0, 1, 2, 3, 5, 7, 8, 15, 30, 120, -2, -4, -5, -30, -310])
    values = [
        lambda: rng.normal(size=shape) * scale,
        lambda: rng.uniform(1, 9, shape) * scale,
        lambda: np.round(rng.uniform(-9, 9, shape), rng.integers(3)) * scale,
        lambda: rng.integers(0, 1002, shape) * 1.0,
        lambda: 10.0 ** rng.integers(-6, 9, shape),
        lambda: (1 - 10.0 ** -rng.integers(7, 12, shape)) * scale,
    ][rng.integers(6)]()
    share = rng.choice([0, 0, 0.2, 1])
    return np.where(rng.random(shape) < share, rng.choice(SPECIAL, shape), values)


def sample(rng, dtype, shape):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < rng.choice([0.5, 1]))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.asarray(values >> rng.integers(limits.bits, dtype=dtype))
    values = np.empty(shape, dtype)
    with np.errstate(all="ignore"):
        values.real = floats(rng, shape)
        if dtype.kind == "c":
            values.imag = floats(rng, shape)
    return values


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_text_is_numpys(store, dtype):
    rng = np.random.default_rng(dtype.num)
    small = [(), (2,), (5,)] * 100 if dtype.kind in "fc" else []
    for shape in SHAPES * 2 + small:
        values = sample(rng, dtype, shape)
        store.put("x", values)
        assert str(store.tx["x"]) == str(values)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_json_reads_back_exactly(store, dtype):
    rng = np.random.default_rng(dtype.num)
    for shape in [(), (300,), (0,), (2, 0, 3), (2, 1, 3)]:
        values = sample(rng, dtype, shape)
        store.put("x", values, chunks=[2] * len(shape))
        got = json.loads(store.printed("x", json=True))
        if values.size == 0:
            assert got == values.tolist()
        elif dtype.kind == "c":
            assert same_bits(np.array(got, values.real.dtype).view(dtype)[..., 0], values)
        else:
            assert same_bits(np.array(got, dtype), values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_single_floats_are_numpys(store, dtype):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    powers = np.ldexp(dtype(1), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    others = np.arange(1 << 16, dtype="u2") if dtype is np.float16 else random.bytes(1 << 18)
    values = np.concatenate([powers, np.nextafter(powers, dtype(0)), np.frombuffer(others, dtype)])
    store.put("x", values := values[np.isfinite(values)])
    assert store.printed("x", json=True)[1:-1].split(", ") == [str(value) for value in values]


def test_bfloat16_has_the_digits_that_identify_it(store):
    store.run("x = astype(array([1, 0.1, 3.14159, nan]), bfloat16)")
    assert store.printed("x") == "[1.   0.1  3.14  nan]"


def test_layout_does_not_show(store):
    values = np.where(np.random.default_rng(0).random((40, 50)) < 0.3, 1.5, 0)
    store.put("s", values, sparse=True)
    for text in ["s", "s[:4, :5]", "s.T", "s[::-1] + 1"]:
        assert store.printed(text) == str(eval(text, {"s": values}))
    assert json.loads(store.printed("s", json=True)) == values.tolist()


@pytest.mark.parametrize("layout", ["(2**62, 2**62), sparse=True", "(2**29, 2**29)"])
def test_only_the_corners_of_a_huge_tensor_are_read(store, layout):
    store.run(f"create('x', {layout}); x[0, 1] = 3; x[-1, -2] = 2.5; x[1000, 1000] = 1e9")
    alike = np.zeros((40, 40))
    alike[0, 1], alike[-1, -2] = 3, 2.5
    for text in ["x", "x.T", "x * 2 + 1", "x[::-1, 1:]"]:
        assert store.printed(text) == str(eval(text, {"x": alike}))
    assert "too large" in tool("query", store.db.path, "x", "--json", status=1).stderr


def test_json_of_many_pieces_and_blocks(tmp_path):
    values = np.arange(3 * 7 * 9001).reshape(3, 7, 9001)
    for memory in [0, 1 << 20]:
        with Store(tmp_path / "x.tdb", memory=memory) as store:
            store.put("x", values)
            assert store.printed("x", json=True) == json.dumps(values.tolist())
