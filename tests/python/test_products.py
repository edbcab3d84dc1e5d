"""Matrix products and the contractions that are lowered onto them."""

import random

import numpy as np
import pytest
from harness import DTYPES, Store, assert_matches
from tensordb import ShapeError


def small_numbers(generator, shape, dtype):
    """Whole numbers, so that every order of summing gives the same result."""
    values = generator.integers(-2, 3, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * generator.integers(-2, 3, shape)
    return np.asarray(values).astype(dtype)


def product(a, b):
    if a.dtype.itemsize == 2 and a.dtype.kind not in "iu":
        return (a.astype("f4") @ b.astype("f4")).astype(a.dtype)
    return a @ b


@pytest.mark.parametrize("memory", [1, 1 << 17, 0])
def test_random_products(tmp_path, memory):
    r, generator = random.Random(memory), np.random.default_rng(memory)
    with Store(tmp_path / "t.tdb", threads=3, memory=memory) as store:
        for _ in range(120):
            dtype = r.choice(DTYPES + [np.dtype("f4"), np.dtype("f8")] * 3)
            m, k, n = (r.choice([0, 1, 1, 2, 3, 9, 17, 40, 40, 130]) for _ in range(3))
            batch = [r.randint(1, 3) for _ in range(r.choice([0, 0, 1, 2]))]
            texts, values = [], []
            for name, lengths in (("a", [m, k]), ("b", [k, n])):
                shape = [r.choice([1, x]) for x in batch[r.randint(0, len(batch)) :]] + lengths
                form = r.choice(["{}", "{}", "{}.mT", "{}[..., ::-1]", "copy({})", "vector"])
                shape, form = ([k], "{}") if form == "vector" else (shape, form)
                x = small_numbers(generator, shape, dtype)
                held = x.mT if "mT" in form else x[..., ::-1] if "::" in form else x
                chunks = [r.randint(length // 4 + 1, length + 1) for length in held.shape]
                store.put(name, held, r.choice([None, chunks]))
                texts.append(form.format(name))
                values.append(x)
            text, expected = " @ ".join(texts), product(*values)
            assert_matches(store.query(text), expected)
            assert_matches(store.query(f"({text}).T"), expected.T)
            if expected.ndim:
                assert_matches(store.query(f"({text})[..., ::-2]"), expected[..., ::-2])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_products_wrap(store, dtype):
    limits = np.iinfo(dtype)
    a = np.random.default_rng(1).integers(limits.min, limits.max, (21, 700), dtype, endpoint=True)
    store.put("a", a)
    assert_matches(store.query("a @ a.T"), a @ a.T)
    assert_matches(store.query("a.T @ a"), a.T @ a)


def test_a_long_product_of_narrow_integers_is_exact(store):
    a = np.full(3_000_001, 65535, "u2")
    store.put("a", a)
    assert_matches(store.query("a @ a"), a @ a)


@pytest.mark.parametrize("columns", [1, 40])
def test_zero_times_nan_is_nan(store, columns):
    a, b = np.zeros((40, 40)), np.zeros((40, columns))
    a[3, 4] = b[7, 0] = np.nan
    store.put("a", a)
    store.put("b", b)
    assert_matches(store.query("a @ b"), a @ b)
    assert_matches(store.query("b.T @ a"), b.T @ a)


def test_shapes_that_do_not_fit(store):
    with pytest.raises(ShapeError, match=r"\(2, 3\) by \(2, 3\): 3 columns meet 2 rows"):
        store.query("ones((2, 3)) @ ones((2, 3))")
    with pytest.raises(ShapeError):
        store.query("ones((2, 3, 3)) @ ones((4, 3, 3))")
    with pytest.raises(ShapeError):
        store.query("ones(3) @ 2")


def test_a_sparse_factor_that_repeats_one_cell(store):
    store.put("b", np.array([3], "f4"), sparse=True)
    assert_matches(store.query("b @ broadcast_to(b, (1, 20))"), np.full(20, 9, "f4"))
