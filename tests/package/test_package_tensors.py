"""Tensors against NumPy, inside a transaction and outside one."""

import operator

import ml_dtypes
import numpy as np
import pytest
import tensordb
from numpy.testing import assert_allclose, assert_array_equal

A = np.random.default_rng(1).integers(1, 50, (4, 5, 6)).astype(np.float64)
NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
DTYPES = [*NAMES.split(), "complex64", "complex128", ml_dtypes.bfloat16]


@pytest.fixture
def db(db):
    db.store("a", A, chunks=(2, 2, 4))
    return db


def check(tensor, expected):
    assert isinstance(tensor, tensordb.Tensor)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    assert_allclose(tensor.compute(), expected, rtol=1e-6)


def test_every_dtype_comes_back(db):
    for dtype in DTYPES:
        for array in (
            A.astype(dtype),
            A.astype(dtype)[::-1, 2].T,
            np.ones((), dtype),
            A[:0].astype(dtype),
        ):
            db["x"] = array
            assert_array_equal(db["x"].compute(), array, strict=True)
    db["x"] = A.astype(">i4")
    assert_array_equal(db["x"].compute(), A.astype("i4"), strict=True)


KEYS = [
    1,
    (-1, 2, 3),
    np.s_[1:, ::2],
    np.s_[..., None, ::-2],
    np.s_[np.int64(1), np.uint8(2) : 10**30],
    np.s_[-(10**30) :: -1],
    (),
    [2, 0],
    [],
    np.s_[:, [1, 3], [0, -1]],
    np.s_[np.array(1), range(2)],
    A > 25,
    np.s_[:, A[0] > 25],
    True,
]


def test_indexing(place):
    for key in KEYS:
        check(place["a"][key], A[key])
    a = place["a"]
    check(a[a > 25], A[A > 25])
    check(a[: a[0, 0].argmin()], A[: A[0, 0].argmin()])


def test_assignment(place):
    expected = A.copy()
    for number, key in enumerate(KEYS):
        for target in expected, place["a"]:
            target[key] = number
            target[key] += 0.5
            target[key] *= A[key]
        assert_array_equal(place["a"], expected)
    for target in expected, place["a"]:
        target[0, 0, :3] = [1, 2, 3]
        target[1:] = target[:-1]
        np.add.at(target, ([0, 0, 1], 2), 1)
        np.multiply(target, 2, out=target)
    place["a"] -= A
    assert_array_equal(place["a"], expected - A)


def test_operators_and_weak_scalars(place):
    names = "add sub mul truediv floordiv mod pow lt le gt ge eq ne and_ or_ xor lshift rshift"
    small, tensor = (A % 5 + 1).astype("int16"), (place["a"] % 5 + 1).astype("int16")
    for op in (getattr(operator, name) for name in names.split()):
        for other in 2, np.int64(2), small[0], small[0, 0].tolist(), True:
            check(op(tensor, other), op(small, other))
            check(op(other, tensor), op(other, small))
    for op in operator.neg, operator.pos, operator.invert, abs:
        check(op(tensor), op(small))
    for other in 0.5, np.float64(0.5), 1j, 2**63:
        check(tensor.astype("f4") * other, small.astype("f4") * other)
    check(tensor[0] @ tensor[1].T, small[0] @ small[1].T)
    assert (tensor == "text") is False


LAZY = [
    np.sin,
    np.absolute,
    np.ravel,
    np.linalg.norm,
    np.zeros_like,
    lambda x: x.reshape(np.array([6, 20])),
    lambda x: (x > 40).nonzero()[1],
    lambda x: np.sum(x, (0, 2), None, None, True),
    lambda x: np.max(x, 1, None, True),
    lambda x: np.std(x, 0, None, None, 1),
    lambda x: np.nanmean(x, axis=-1, dtype=np.float32),
    lambda x: np.average(x, 0, [1, 2, 3, 4]),
    lambda x: np.add.reduce(x),
    lambda x: np.maximum.reduce(x, axis=None),
    lambda x: np.add.accumulate(x, 1),
    lambda x: np.cumsum(x, axis=2),
    lambda x: np.clip(x, 5, 9),
    lambda x: np.clip(x, None, 9),
    lambda x: np.round(x / 7, 2),
    lambda x: np.where(x > 9, x, 0),
    lambda x: np.concatenate([x, A], axis=1),
    lambda x: np.stack((x, x)),
    lambda x: np.reshape(x, (-1, 3)),
    lambda x: np.transpose(x, (1, 0, 2)),
    lambda x: np.moveaxis(x, 0, -1),
    lambda x: np.take(x, [0, 2], axis=1),
    lambda x: np.einsum("ijk,ijl->kl", x, x),
    lambda x: np.tensordot(x, x, axes=([0, 1], [0, 1])),
    lambda x: np.diagonal(x, 1),
    lambda x: np.argwhere(x > 40),
    lambda x: x.reshape(2, -1).mT.astype("f4", copy=False).sum(axis=0, out=None),
    lambda x: x.transpose(2, 0, 1).argmax(1),
]


@pytest.mark.parametrize("number", range(len(LAZY)))
def test_numpy_functions_stay_lazy(db, number):
    db["a"] = A
    check(LAZY[number](db["a"]), LAZY[number](A))


def test_other_numpy_functions_get_arrays(place):
    for function in (
        np.cbrt,
        np.fft.fft,
        np.shape,
        lambda x: np.unique(x, axis=0),
        lambda x: np.append(x, x),
        lambda x: np.where(x > 9),
        lambda x: np.sum(x, where=x > 9),
        lambda x: np.add.outer(x[0, 0], x[0, 0]),
        lambda x: np.linalg.norm(x[0], 2),
        lambda x: np.linalg.norm(x[0], 1, axis=0),
        lambda x: np.reshape(x, (6, 20), order="F"),
        lambda x: np.modf(x / 3),
    ):
        assert_allclose(np.asarray(function(place["a"])), function(A))


def test_a_write_through_numpy_is_never_lost_silently(place):
    for write in np.copyto, lambda x, value: np.put(x, 0, value), np.fill_diagonal:
        with pytest.raises(ValueError):
            write(place["a"][0], 1)
    with pytest.raises(ValueError, match="read-only"):
        next(iter(place["a"]))[0] = 1
    with pytest.raises(TypeError):
        np.subtract.at(place["a"], 0, 1)
    with pytest.raises(ValueError, match="only a stored tensor"):
        (place["a"] + 1)[0] = 1


def test_functions_of_the_language(place):
    a = place["a"]
    check(tensordb.relu(a - 25), np.maximum(A - 25, 0))
    check((a / 50).sigmoid(), 1 / (1 + np.exp(-A / 50)))
    check(place.call("arange", 5, dtype=np.int8), np.arange(5, dtype=np.int8))
    check(place.query("let m = mean(a); a - m"), A - A.mean())
    assert "softmax" in dir(a) and not hasattr(a, "nonsense")


def test_single_values(place):
    cell = place["a"][1, 2, 3]
    value = A[1, 2, 3]
    assert (float(cell), int(cell), complex(cell), cell.item()) == (value,) * 4
    assert f"{cell:.2f} {cell}" == f"{value:.2f} {value}"
    assert value in place["a"] and -1 not in place["a"]
    cell += 1  # as with NumPy's scalars, the tensor stays as it is
    assert (float(cell), float(place["a"][1, 2, 3])) == (value + 1, value)


def test_single_cells_outside_a_write(db):
    for dtype, sparse in [*((dtype, False) for dtype in DTYPES), ("f4", True)]:
        db.store("a", A.astype(dtype), sparse=sparse)
        with db.read() as tx:
            for a in tx["a"], db["a"]:
                cell, expected = a[-1, np.uint8(2), 3], A.astype(dtype)[-1, 2, 3, ...]
                assert_array_equal(cell.compute(), expected, strict=True)
                assert_array_equal(cell[None], expected[None], strict=True)
                assert a[True, 0, 0].shape == (1, 6)
                for index in 6, -7, 10**30:
                    with pytest.raises(IndexError):
                        a[0, 0, index]
    db["a"] = np.stack([A, A], -1)
    assert cell == A[-1, 2, 3]


def test_a_key_is_checked_against_the_present_shape(db):
    a = db["a"]
    with tensordb.open(db.path) as other:
        for length in 2, 7, 0:
            other.resize("a", (length, 5, 6))
            assert all(a[row].shape == (5, 6) for row in range(-length, length))
            for key in length, -length - 1, np.s_[:, 5], np.s_[:, :, :, :], np.s_[::0]:
                with pytest.raises((IndexError, ValueError)):
                    a[key]
        del other["a"]
    with pytest.raises(KeyError):
        db["a"]


def test_results_go_into_a_given_array(place):
    out = np.zeros((6, 5, 8), np.float32)
    place["a"].compute(out=out.T[::-2])
    assert_array_equal(out.T[::-2], A)
    assert not out.T[::2].any()
    total = np.ones_like(A)
    total += place["a"]
    assert_array_equal(total, A + 1)
    with pytest.raises(ValueError, match="shape"):
        place["a"].compute(out=out)


def test_iteration(place, monkeypatch):
    monkeypatch.setattr(tensordb._blocks, "BLOCK_BYTES", 500)
    a = place["a"]
    assert_array_equal(list(a), A)
    assert_allclose(list(a - a.mean()), A - A.mean())
    assert list(a[0, 0]) == a[0, 0].tolist() == A[0, 0].tolist()


def test_blocks_tile_the_tensor(tmp_path):
    values = np.arange(600_000.0).reshape(600, 1000)
    with tensordb.open(tmp_path / "x.tdb", memory=2 << 20) as db:
        db["a"] = values
        blocks = list((db["a"] + 1).blocks())
    total = np.zeros_like(values)
    for box, block in blocks:
        total[box] += block
    assert len(blocks) > 1
    assert_array_equal(total, values + 1)


def test_an_expression_never_sees_a_later_change_to_an_array(place):
    other, rows = np.ones(6), np.array([0, 1])
    total, picked = place["a"] + other, place["a"][rows]
    stretched = place["a"] + np.broadcast_to(other, A.shape)
    other[:], rows[:] = 9, 3
    del other, rows
    check(total, A + 1)
    check(stretched, A + 1)
    check(picked, A[:2])


def test_a_handle_shows_changes_of_shape_and_chunks(place):
    a = place["a"]
    a.append(A[0])
    a.resize((6, 5, 6))
    a.rechunk((1, 5, 6))
    check(a, np.concatenate([A, A[:1], 0 * A[:1]]))
    assert a.chunks == (1, 5, 6)


def test_a_long_chain(place):
    total = a = place["a"][0, 0]
    for _ in range(1500):
        total = total + a
    check(total, 1501 * A[0, 0])


def test_tensors_of_different_transactions_mix(db, tmp_path, small_blocks):
    big = np.arange(2000.0)
    db["a"] = big
    db.snapshot("then")
    db["a"] += 5
    with db.read(at="then") as old, db.read() as new, tensordb.open(tmp_path / "y.tdb") as other:
        assert set((new["a"] - old["a"]).tolist()) == set((db["a"] - old["a"]).tolist()) == {5}
        other["b"] = old["a"] * 2
        check(other["b"] - db["a"], big - 5)
    with db.write() as tx:
        tx["a"][:] = 0
        tx["b"] = db["a"]  # which is what is committed
    check(db["b"], big + 5)


def test_the_usual_exceptions(place):
    a = place["a"]
    place["u"] = np.zeros(3, np.uint8)
    for expected, message, action in [
        (KeyError, "no tensor", lambda: place["missing"]),
        (IndexError, "9", lambda: a[9]),
        (IndexError, "", lambda: a[10**30]),
        (IndexError, "", lambda: a[0, 0, 0, 0]),
        (IndexError, "", lambda: a[(None,) * 100]),
        (IndexError, "1.5", lambda: a[1.5]),
        (IndexError, "'x'", lambda: a["x"]),
        (TypeError, "", lambda: a[1.5:]),
        (ValueError, "", lambda: a[::0]),
        (ValueError, "broadcast", lambda: a + np.ones(7)),
        (ValueError, "single value", lambda: bool(a > 0)),
        (TypeError, "", lambda: a & a),
        (TypeError, "", lambda: a + None),
        (TypeError, "no length", lambda: len(a.sum())),
        (TypeError, "datetime64", lambda: place.store("t", np.zeros(2, "M8[s]"))),
        (TypeError, "not a dict", lambda: place.store("t", {"x": 1})),
        (TypeError, "", lambda: place.store("t", None)),
        (ValueError, "chunks", lambda: place.store("t", A, chunks=(1, 1))),
        (ValueError, "32", lambda: place.create("t", (1,) * 33)),
        (ValueError, "null", lambda: place["a\0b"]),
        (OverflowError, "300", lambda: place["u"].__setitem__(0, 300)),
        (OverflowError, "64 bits", lambda: a + 10**30),
        (ValueError, "1.5", lambda: place["u"].__iadd__(1.5)),
        (SyntaxError, "", lambda: place.query("a +")),
        (AssertionError, "", lambda: place.exec("assert max(a) < 0")),
        (MemoryError, "GiB", lambda: place.call("ones", (10**7, 10**7)).compute()),
        (AttributeError, "only a stored tensor", lambda: a[0].attrs),
    ]:
        with pytest.raises(expected, match=message or None):
            action()
    assert list(place) == ["a", "u"]
    check(place["u"], np.zeros(3, np.uint8))


def test_repr(db):
    db.store("a", np.arange(3, dtype="i2"), dims=["x"])
    assert repr(db["a"]) == "<Tensor 'a' shape=(3,) dtype=int16 dims=('x',)>\n[0 1 2]"
    assert repr(db["a"].max()) == "<Tensor lazy shape=() dtype=int16>"
    assert "sum" in db["a"].sum().explain()
    with db.read() as tx:
        view = tx["a"][1:]
    assert "has ended" in repr(view)


def test_flatten_never_writes_to_the_store(place):
    row = place["a"][0, 0].flatten()
    row += 1
    assert_array_equal(row, A[0, 0] + 1)
    assert_array_equal(place["a"], A)


def test_replacing_keeps_the_fill_and_the_dimension_names(db):
    db.create("t", (1, 2), "float32", fill=np.nan, dims=("time", "x"))
    db["t"] = db["t"] * np.float64(2)
    db.exec("t = zeros((1, 2))")
    db.resize("t", (2, 2))
    assert_array_equal(db["t"], [[0, 0], [np.nan, np.nan]])
    assert db["t"].dims == ("time", "x")


def test_joining_respects_dimension_names(db):
    square = A[0, :2, :2]
    db.store("t", square, dims=("time", "x"))
    with pytest.raises(tensordb.ShapeError, match="transpose"):
        db.exec("append(t, t.T)")
    db.append("t", db["t"].T, axis="time")
    assert_array_equal(db["t"], np.tile(square, (2, 1)))
    assert_array_equal(db.query('concatenate([t, t], axis="x")'), np.tile(square, (2, 2)))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64", "float16", "complex64"])
def test_a_number_goes_into_one_cell_as_into_a_slice(place, dtype):
    a = place.create("pair", (2,), dtype)
    for value in [1, -1, 0.0, -0.0, 1.5, 300, 70000, 2**53 + 1, 2**63, float("nan"), 1e300, True]:
        outcomes = []
        for key in (-2, slice(1, 2)):
            try:
                a[key] = value
                outcomes.append(None)
            except tensordb.Error as error:
                outcomes.append(type(error))
        assert outcomes[0] == outcomes[1], value
        expected = np.asarray(a)[1:] if outcomes[0] else np.array([value]).astype(dtype)
        assert np.asarray(a)[:1].tobytes() == expected.tobytes(), value
