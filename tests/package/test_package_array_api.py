"""The array API standard, DLPack, and assigning to a computed value."""

import pickle

import numpy as np
import pytest
import tensordb
from numpy.testing import assert_allclose, assert_array_equal
from tensordb import array_api as xp

A = np.random.default_rng(0).normal(size=(4, 5))

# NumPy's own namespace follows the standard, so each of these also runs on that.
CASES = """
    xp.arange(2, 9, 3, dtype=xp.float32)
    xp.linspace(0, 1, 4, endpoint=False)
    xp.eye(3, 4, k=1) + xp.eye(3, 4, k=2**70)
    xp.full((2, 3), 1j) * xp.ones(3, dtype=xp.float32) + xp.zeros((), device=a.device)
    xp.full_like(a, 2, dtype=xp.int8) + xp.asarray([1, 2, 3, 4, 5], dtype=xp.uint8)
    xp.asarray([a[0], a[1]])
    xp.astype(a * 3, xp.int16)
    xp.bitwise_left_shift(1, xp.astype(a > 0, xp.uint8))
    xp.atan2(a, 2) + xp.pow(2, a) + xp.logaddexp(a, 1)
    xp.stack(xp.broadcast_arrays(a[:, :1], a[0]))
    xp.concat(xp.unstack(a, axis=1), axis=None)
    xp.permute_dims(xp.expand_dims(a, axis=-1), (2, 0, 1))
    xp.reshape(xp.matrix_transpose(a), (-1,))
    xp.cumulative_sum(a, axis=-1, include_initial=True)
    xp.cumulative_prod(a[0], include_initial=True)
    xp.std(a, axis=0, correction=1.5, keepdims=True) + xp.mean(a, keepdims=True)
    xp.clip(a, min=-0.5) + xp.diff(a, prepend=a[:, :1])
    xp.take_along_axis(a, xp.argsort(a, axis=0), axis=0)
    xp.arange(10)[xp.argmax(a, axis=1)]
    xp.vecdot(a * (1 + 2j), a[:, :1] * 1j, axis=-2)
    xp.linalg.vector_norm(a, ord=1) + xp.linalg.matrix_norm(a, ord=1) + xp.linalg.trace(a, offset=1)
    xp.linalg.solve(a @ a.T, a) * xp.linalg.matrix_norm(a, ord="nuc")
    xp.linalg.svd(a, full_matrices=False).S
    xp.fft.irfft(xp.fft.rfft(a, axis=0), axis=0)
""".strip().splitlines()


@pytest.mark.parametrize("text", CASES, ids=str.strip)
def test_functions(place, text):
    a = place.store("a", A)
    found = eval(text.strip(), {"xp": a.__array_namespace__(), "a": a})
    expected = eval(text.strip(), {"xp": np, "a": A})
    assert isinstance(found, tensordb.Tensor)
    assert_allclose(np.asarray(found), expected, atol=1e-12, strict=True)


def test_inspection(db):
    a, info = db.store("a", A.astype("f4")), xp.__array_namespace_info__()
    assert a.__array_namespace__(api_version="2023.12") is xp
    assert info.dtypes(kind="integral") == np.__array_namespace_info__().dtypes(kind="integral")
    most = info.capabilities()["max dimensions"]
    assert xp.ones((1,) * most).ndim == most
    assert (xp.finfo(a).eps, xp.iinfo(xp.int8).min) == (2.0**-23, -128)
    assert xp.result_type(a, 1j) == xp.complex64 and not xp.can_cast(a, xp.int64)
    assert a.to_device(info.default_device()) is a
    for refused in (
        lambda: xp.ones((1,) * (most + 1)),
        lambda: xp.ones(2, device="cuda"),
        lambda: a.__array_namespace__(api_version="1999.12"),
        lambda: xp.asarray(A, copy=False),
        lambda: xp.cumulative_sum(a),
    ):
        with pytest.raises(ValueError):
            refused()


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_unique_of_nans_and_complex_numbers(db, dtype, equal_nan, sparse):
    values = np.array([[2, np.nan, 0, -np.inf], [0, 2, np.nan, 2]], dtype)
    if dtype == "c16":
        values.imag[1, 1] = -np.inf
    options = {f"return_{name}": True for name in ("index", "inverse", "counts")}
    options["equal_nan"] = equal_nan
    found = np.unique(db.store("a", values, sparse=sparse), **options)
    for ours, expected in zip(found, np.unique(values, **options), strict=True):
        assert isinstance(ours, tensordb.Tensor)
        assert_array_equal(np.asarray(ours), expected, strict=True)
    assert xp.unique_counts(db["a"]).counts.tolist() == np.unique_counts(values).counts.tolist()


def test_what_reads_no_store_joins_any_and_copies_nothing(place):
    huge = place.create("huge", (10**6, 10**6), "f8", fill=2)
    total, changed = xp.zeros(huge.shape), xp.ones(huge.shape)
    total += huge
    changed[5:] = huge[5:]
    for value in xp.ones(10**6) + huge, huge + xp.ones(huge.shape), total + 1:
        assert value[-1, :2].tolist() == [3, 3]
    assert changed.shape == huge.shape and changed._owner is place
    place["made"] = xp.arange(3) * 2
    assert place["made"].tolist() == [0, 2, 4]


def test_dlpack(db):
    a = db.store("a", A)
    exported = np.from_dlpack(a.T)
    assert_array_equal(exported, A.T, strict=True)
    imported = xp.from_dlpack(exported)
    exported[...] = 0
    assert_array_equal(np.asarray(imported), A.T)
    assert_array_equal(a.compute(), A)
    for refused in lambda: np.from_dlpack(a, copy=False), lambda: xp.from_dlpack(A, copy=False):
        with pytest.raises(BufferError):
            refused()


def random_key(rng, shape):
    def item(n):
        bound = lambda: rng.choice([None, *range(-n - 1, n + 2)])  # noqa: E731
        return [
            int(rng.integers(-n, n)),
            slice(None),
            slice(bound(), bound(), rng.choice([None, 2, -1, -2])),
            rng.integers(-n, n, 3),
            np.arange(n) < 3,
        ][rng.integers(5)]

    if rng.random() < 0.2:
        return (rng.random(shape[: rng.integers(len(shape) + 1)]) < 0.5,)
    key = [item(n) for n in shape]
    start, stop = sorted(rng.integers(len(key) + 1, size=2))
    if rng.random() < 0.4:
        key[start:stop] = [...]
    if rng.random() < 0.3:
        key.insert(start, None)
    return tuple(key)


@pytest.mark.parametrize("sparse", [False, True])
def test_assigning_to_a_value_changes_only_that(place, sparse):
    rng = np.random.default_rng(1)
    original = rng.integers(0, 3, (4, 3, 5)).astype("f4")
    stored = place.store("a", original, sparse=sparse, chunks=None if sparse else (2, 2, 2))
    for _ in range(40):
        value, expected = stored * 1, original.copy()
        earlier = value[1:]
        for _ in range(3):
            key = random_key(rng, expected.shape)
            shape = np.shape(expected[key])
            new = rng.integers(0, 9, shape[rng.integers(len(shape) + 1) :])
            value[key] = expected[key] = new
        assert_array_equal(np.asarray(value), expected, strict=True)
        assert_array_equal(np.asarray(value[::-1, 1]), expected[::-1, 1])
        assert_array_equal(np.asarray(earlier), original[1:])
    assert_array_equal(np.asarray(stored), original)


def test_a_value_that_is_assigned_to_keeps_its_form(db):
    db.store("x", [10, 20], dims=("x",))
    value = db.store("a", np.eye(2, dtype="u1"), dims=("x", "y")).copy()
    value[...] = [3, 4]
    value[0] += 1
    value[value > 4] = 0
    with pytest.raises(OverflowError):
        value[0, 0] = 300
    value = pickle.loads(pickle.dumps(value))
    value[1, 1] = 7
    assert (value.tolist(), value.dtype, value.dims) == ([[4, 0], [3, 7]], "u1", ("x", "y"))
    assert value.coords["x"].tolist() == [10, 20]

    wide = db.create("wide", (10**9, 10**9), "f8", sparse=True).copy()
    wide[5, 7] = 1
    assert wide.sparse and wide.sum() == 1


def test_an_assignment_that_would_be_lost_is_refused(db):
    a = db.store("a", A)
    value = a + 1
    for part in value[0], value.T, a.real, a[0, 0], xp.reshape(value, (-1,), copy=False):
        with pytest.raises(ValueError, match="only a stored tensor"):
            part[...] = 0
    with pytest.raises(ValueError, match="nothing keeps"):
        a[[0, 1]][0] = 0
    value.__setitem__(0, 0)
    assert not value[0].any()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("shape", [(0,), (0, 0), (4, 0), (0, 5)])
def test_an_empty_mask_fits_any_axis(db, shape, sparse):
    a, mask = db.store("a", A, sparse=sparse), np.zeros(shape, bool)
    assert a[mask].shape == A[mask].shape
    a[mask] = 1
    assert_array_equal(np.asarray(a), A)
    with pytest.raises(IndexError):
        a[np.zeros((3, 0), bool)]


def test_scipy_takes_tensors(python):
    program = python("""
        import os
        os.environ["SCIPY_ARRAY_API"] = "1"
        import numpy as np, tensordb
        from scipy import special, stats
        values = np.random.default_rng(0).normal(size=(30, 4))
        a = tensordb.open("x.tdb").store("a", values, dims=("row", "column"))
        for function in stats.zscore, stats.skew, stats.sem, special.logsumexp:
            found = function(a, axis=0)
            print(type(found).__name__, np.allclose(found.compute(), function(values, axis=0)))
    """)
    assert program.stdout.read() == "Tensor True\n" * 4
