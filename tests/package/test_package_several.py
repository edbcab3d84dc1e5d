"""Several results from one pass."""

import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
import tensordb

A = np.random.default_rng(0).random((20, 30, 40))
S = scipy.sparse.random_array((50, 60), density=0.1, rng=0)


def test_compute_gives_what_each_would(db):
    a, s = db.store("a", A, chunks=(4, 8, 16)), db.store("s", S)
    mean, top, cell, twice = tensordb.compute(a.mean(axis=0), a.max(axis=(1, 2)), a[1, 2, 3], 2 * a)
    np.testing.assert_allclose(mean, A.mean(axis=0))
    assert (top == A.max(axis=(1, 2))).all() and cell == A[1, 2, 3] and (twice == 2 * A).all()
    sums, total, shifted = tensordb.compute(s.sum(axis=0), s.sum(), s + 1)
    np.testing.assert_allclose(sums.toarray(), S.sum(axis=0))
    np.testing.assert_allclose(total, S.sum())
    np.testing.assert_array_equal(shifted, S.toarray() + 1)
    assert tensordb.compute() == ()
    with pytest.raises(tensordb.DTypeError, match="ndarray"):
        tensordb.compute(a, A)


def test_compute_takes_values_of_different_versions(db):
    old = db.store("v", [1, 2, 3]) * 2
    db["v"][0] = 7
    with db.read() as tx:
        results = tensordb.compute(old, db["v"], tx["v"].sum(), old.sum())
    assert [x.tolist() for x in results] == [[2, 4, 6], [7, 2, 3], 12, 12]


def test_update_is_one_transaction_on_the_old_tensors(db):
    a, b = db.store("a", A), db.store("b", [1, 2])
    version = db.version
    db.update({"m": a.mean(axis=0), "plain": np.arange(3), "a": b, "b": a}, s=a.std(axis=0))
    assert db.version == version + 1
    np.testing.assert_allclose(db["m"], A.mean(axis=0))
    np.testing.assert_allclose(db["s"], A.std(axis=0))
    np.testing.assert_array_equal(db["plain"], np.arange(3))
    np.testing.assert_array_equal(db["a"], [1, 2])
    np.testing.assert_array_equal(db["b"], A)
    np.testing.assert_array_equal(a, A)


def test_an_update_that_fails_stores_nothing(db):
    v = db.store("v", [1, -1])
    with pytest.raises(tensordb.InvalidError, match="negative power"):
        db.update({"v": v + 1, "w": 2**v})
    assert list(db) == ["v"] and db["v"].tolist() == [1, -1]


@pytest.mark.parametrize("bad", [{"": 1}, {"w": {"a": 1}}, {"w": [[1], [2, 3]]}, {"w": object()}])
def test_nor_does_it_in_a_transaction_that_goes_on(db, bad):
    with db.write() as tx:
        v = tx.store("v", [1, -1])
        with pytest.raises(tensordb.Error):
            tx.update({"v": v + 1, "plain": A, "s": S} | bad)
    assert list(db) == ["v"] and db["v"].tolist() == [1, -1]


class Unreadable:
    shape, dtype = (3,), np.dtype(float)

    def __getitem__(self, key):
        raise OSError("the source has gone")


@pytest.mark.parametrize(
    "call",
    [
        lambda tx: tx.update(v=[5, 6], w=Unreadable()),
        lambda tx: tx.store("v", [5, 6], dims=["x", "y"]),
        lambda tx: tx.store("v", [5, 6], attrs={"a": object()}),
        lambda tx: tx.create("w", 3, dims=["x", "y"]),
        lambda tx: tx.attrs.update({"a": 1, "": 2}),
        lambda tx: tx.exec("v += 4; w = absent"),
    ],
)
def test_part_of_a_call_is_never_committed(db, call):
    db["v"] = [1, 2]
    with pytest.raises(tensordb.Error, match=r"nothing was committed|aborted"), db.write() as tx:
        with pytest.raises((tensordb.Error, OSError)):
            call(tx)
        with pytest.raises(tensordb.Error, match="can only be"):
            tx["later"] = 1
    assert list(db) == ["v"] and db["v"].tolist() == [1, 2] and not db.attrs
    db["v"][0] = 3


@pytest.mark.parametrize(
    "call",
    [
        lambda tx: tx.update(w=Unreadable()),
        lambda tx: tx.attrs.update({"": 2, "a": 1}),
        lambda tx: tx.exec("let a = 1; w = absent"),
    ],
)
def test_a_call_that_fails_before_it_writes_does_no_harm(db, call):
    with db.write() as tx:
        tx["v"] = [1, 2]
        with pytest.raises((tensordb.Error, OSError)):
            call(tx)
    assert list(db) == ["v"] and not db.attrs


def test_update_reads_handles_in_a_list_as_they_were(db):
    v = np.array([1, 2])
    with db.write() as tx:
        handle = tx.store("v", v)
        tx.update(v=handle * 9, pair=[handle, handle])
    np.testing.assert_array_equal(db["pair"], np.array([v, v]))


def test_update_takes_what_store_takes(db, tmp_path):
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    with tensordb.open(tmp_path / "other.tdb") as other:
        db.update(m=masked, s=S, n=3, o=other.store("s", S, dims=("row", "column")))
    np.testing.assert_array_equal(db["m"], masked.filled(np.nan))
    for name in "so":
        assert db[name].sparse
        np.testing.assert_array_equal(db[name], S.toarray())
    assert db["n"].item() == 3 and db["o"].dims == ("row", "column")


def test_an_iteration_on_a_sparse_vector_keeps_a_short_plan(db):
    matrix = S.toarray()[:, :50]
    s = db.store("s", matrix, sparse=True)
    x, want = s.sum(axis=0), matrix.sum(axis=0)
    for _ in range(60):
        x, want = np.tanh(s @ x), np.tanh(matrix @ want)
    assert x.sparse and x.explain().count("tanh") < 15
    np.testing.assert_allclose(x, want)


def test_a_long_chain_of_sparse_values_lets_go_of_its_steps(place):
    want = S.toarray()
    x = place.store("s", S, dims=("row", "column"))
    for step in range(500):
        x, want = 1 - x, 1 - want
        if step == 200:
            blocks = sys.getallocatedblocks()
    assert sys.getallocatedblocks() - blocks < 600
    assert x.sparse and x.dims == ("row", "column")
    np.testing.assert_allclose(x.todense(), want)


def test_a_rule_may_build_on_a_long_chain_that_is_too_large_to_remember(tmp_path):
    with tensordb.open(tmp_path / "small.tdb", memory=1 << 18) as db:
        x = db.store("s", S)
        for _ in range(200):
            x = -x
        np.testing.assert_allclose(x.T @ np.ones(50), S.T @ np.ones(50))


def test_a_function_gives_a_tuple_of_values_that_pickle(db):
    a = db.store("a", A)
    found = tensordb.nonzero(a > 0.9)
    a[...] = 0
    with db.write() as tx:
        tx["last"] = found[2]
        assert [x.size for x in tx["a"].nonzero()] == [0, 0, 0]
    for got, expected in zip(pickle.loads(pickle.dumps(found)), np.nonzero(A > 0.9), strict=True):
        np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(db["last"], np.nonzero(A > 0.9)[2])
    last = db["last"]
    db.exec("a, last = 1, 2")
    assert last.shape == found[2].shape and db["last"] == 2


DATASET = """
time = arange(6) * 20; time.dims = "time"; time.attrs["units"] = "days since 2001-01-01"
x = arange(6.0); x.dims = "time"; `time/kind` = [0, 0, 0, 1, 1, 1]; `time/kind`.dims = "time"
"""


@pytest.mark.parametrize(
    ("script", "name", "expected"),
    [
        ('time = time + 15; m = x.groupby("time.month").sum()', "m", [0, 3, 3, 9]),
        ('time = time + 15; m = drop_labels(x.resample("MS").sum())', "m", [0, 3, 3, 9]),
        ('time = time + 15; x = drop_labels(x.resample("MS").sum())', "x", [0, 3, 3, 9]),
        ('time = time + 15; m = x.coords["time.month"]', "m", [1, 2, 2, 3, 4, 4]),
        ("time = time + 15; m = drop_labels(coord(x, 0))", "m", [15, 35, 55, 75, 95, 115]),
        ("time = time + 15; `g/x` = x[:2]", "g/time", [15, 35]),
        ('`time/kind` = x % 2; m = x.groupby("kind").sum()', "m", [6, 9]),
        ('let by = ["kind"]; `time/kind` = x % 2; m = x.groupby(by).sum()', "m", [6, 9]),
        ('m = x.groupby("time.month").sum(); k = month * 2', "k", [2, 4, 6, 8]),
        ("time = time[:2]; x = x[:2]; `time/kind` = `time/kind`[:2]", "x", [0, 1]),
    ],
)
def test_a_statement_sees_the_labels_that_the_one_before_stored(db, script, name, expected):
    db.exec(DATASET)
    db.exec(script)
    assert db[name].tolist() == expected
