"""Rows in batches, against NumPy's and SciPy's indexing."""

import multiprocessing
import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensordb

MANY = 20_011  # rows: too many for a uniform permutation, and prime


def dense(batch):
    return batch.toarray() if scipy.sparse.issparse(batch) else batch


def skewed(rows, columns, seed=0):
    """Most rows are short or empty, and the last are longer than a page."""
    rng = np.random.default_rng(seed)
    lengths = np.where(np.arange(rows) < rows - 12, rng.integers(0, 4, rows), columns)
    at = np.repeat(np.arange(rows), lengths), rng.integers(columns, size=lengths.sum())
    return scipy.sparse.csr_array((np.float32(1 + at[1] % 7), at), (rows, columns))


def order_of(tensor, size=256, **options):
    options = {"shuffle": True, "seed": 0} | options
    return np.concatenate([batch[-1] for batch in tensor.batches(size, rows=True, **options)])


def check_epoch(tensor, expected, size, **options):
    seen = []
    batches = tensor.batches(size, rows=True, **options)
    for batch, rows in batches:
        assert type(batch) is type(expected) and batch.dtype == expected.dtype
        if scipy.sparse.issparse(batch):
            assert batch.shape == (len(rows), expected.shape[1]) and batch.data.all()
            assert (batch != expected[rows]).nnz == 0
        else:
            np.testing.assert_array_equal(batch, expected[rows], strict=True)
        seen.append(rows)
    assert len(seen) == len(batches) and {len(rows) for rows in seen[:-1]} <= {size}
    order = np.concatenate(seen)
    in_order = np.sort(order) if options.get("shuffle") else order
    np.testing.assert_array_equal(in_order, np.arange(expected.shape[0]))


@pytest.mark.parametrize("memory", [None, 1 << 18])
@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "run": 1}], ids=str)
def test_every_row_comes_once(tmp_path, memory, options):
    rng = np.random.default_rng(0)
    table, matrix = rng.random((MANY, 3, 5), np.float32), skewed(MANY, 9000)
    with tensordb.open(tmp_path / "a.tdb", memory=memory) as db:
        check_epoch(db.store("t", table, chunks=(100, 2, 3)), table, 1000, seed=1, **options)
        check_epoch(db.store("s", matrix), matrix, 1500, seed=2, **options)


@pytest.mark.parametrize("rows", [1, 2, 255, 8192, 8193, 8447, 256 * 64, 256 * 65 + 255])
def test_any_number_of_rows_is_permuted(db, rows):
    x = db.call("arange", rows)
    for run in None, 5, 10**18:
        np.testing.assert_array_equal(np.sort(order_of(x, 3000, run=run)), np.arange(rows))


def test_expressions_and_other_forms(place):
    matrix, table = skewed(300, 40), np.arange(1200, dtype=np.int16).reshape(300, 4)
    place["s"], place["t"] = matrix, table
    s, t, mask = place["s"], place["t"], np.arange(300) % 3 > 0
    wide = scipy.sparse.csr_array(([1.0, 2.0], ([0, 2], [70_000, 2**40])), (3, 2**41))
    cases = [
        (s[mask][:, 5:] * 2, matrix[mask][:, 5:] * 2),
        (s * (s > 3), matrix * (matrix > 3)),
        (s.T, matrix.T.tocsr()),
        (s + 1, matrix.toarray() + 1),
        (s[:, 3], matrix.toarray()[:, 3]),
        (t[::-1] - t.max(axis=0), table[::-1] - table.max(axis=0)),
        (t[:, :0], table[:, :0]),
        (s.astype("float16"), matrix),
    ]
    for tensor, expected in cases:
        check_epoch(tensor, expected, 64, shuffle=True, seed=0)
    (batch,) = place.store("wide", wide).batches(2**62)
    assert batch.indices.tolist() == [70_000, 2**40] and batch.indptr.tolist() == [0, 1, 1, 2]
    cube = np.concatenate([dense(batch) for batch in s.reshape(300, 5, 8).batches(128)])
    np.testing.assert_array_equal(cube, matrix.toarray().reshape(300, 5, 8))
    assert list(t[:0].batches(4, shuffle=True)) == []


def test_tall_chunks(db):
    table = np.arange(MANY * 16.0).reshape(MANY, 16)
    check_epoch(db.store("t", table, chunks=(MANY, 1)), table, 4000, shuffle=True)


def test_labels_come_along(db, tmp_path):
    kinds = pd.Categorical.from_codes(np.arange(100) % 4 - 1, ["T", "B", "NK"])
    db["x"], db["kind"] = np.arange(100), kinds
    with tensordb.open(tmp_path / "other.tdb") as other:
        also = db["kind"], db["kind"].codes, np.arange(100) * 2, other.store("y", -np.arange(100))
        for x, kind, code, twice, negated in db["x"].batches(32, shuffle=True, also=also):
            assert kind.tolist() == [[None, "T", "B", "NK"][row % 4] for row in x]
            np.testing.assert_array_equal([code, twice, negated], [x % 4 - 1, x * 2, -x])
    x, y, rows = next(db["x"].batches(9, shuffle=True, also=list(range(100)), rows=True))
    assert x.tolist() == y.tolist() == rows.tolist()


def test_the_order_depends_on_the_seed_and_epoch_alone(db, tmp_path):
    x = db.call("arange", MANY)
    batches = x.batches(500, shuffle=True, seed=0)
    first, second = np.concatenate(list(batches)), np.concatenate(list(batches))
    with tensordb.open(tmp_path / "other.tdb", memory=1 << 20, threads=1) as other:
        np.testing.assert_array_equal(order_of(other.store("s", skewed(MANY, 50)), 777), first)
    np.testing.assert_array_equal(order_of(x, epoch=1), second)
    batches.set_epoch(0)
    np.testing.assert_array_equal(np.concatenate([next(batches), *batches]), first)
    for another in second, order_of(x, seed=1), order_of(x, seed=None):
        assert len(np.intersect1d(first[:256], another[:256])) < 20
    kept = order_of(x, drop_last=True)
    np.testing.assert_array_equal(kept, first[: MANY // 256 * 256])


def test_batches_are_mixed(db):
    """A uniform shuffle has about 11% of a batch in the wrong one of 20 classes."""
    rows = 256 * 320
    batches = order_of(db.call("arange", rows)).reshape(-1, 256)
    for classes, most in (batches * 20 // rows, 0.05), (batches % 20, 0.15):
        shares = np.array([np.bincount(batch, minlength=20) for batch in classes]) / 256
        assert np.abs(shares - 1 / 20).sum(axis=1).mean() / 2 < most
    assert abs(np.corrcoef(batches.ravel(), np.arange(rows))[0, 1]) < 0.02
    few = db.call("arange", 4).batches(4, shuffle=True, seed=0)
    _, tally = np.unique([next(iter(few)) for _ in range(1200)], axis=0, return_counts=True)
    assert len(tally) == 24 and tally.min() > 25 and tally.max() < 80


def test_an_epoch_reads_one_version(tmp_path):
    with tensordb.open(tmp_path / "a.tdb", memory=1 << 16) as db:
        db["x"] = db["y"] = np.arange(5000)
        with db.write() as tx:
            batches = tx["x"].batches(1000, shuffle=True, also=tx["y"], rows=True)
            for x, y, rows in batches:
                tx["y"][...] = tx["y"] + 1
                assert x.tolist() == y.tolist() == rows.tolist()
        batches = db["x"].batches(1000, shuffle=True, also=db["y"], rows=True)
        for x, y, rows in [*batches, *(batch for batch in batches if not db.exec("x[...] = 0"))]:
            assert x.tolist() == (y - 5).tolist() == rows.tolist()


def test_a_loop_may_be_left_or_outlive_its_transaction(tmp_path):
    with tensordb.open(tmp_path / "a.tdb", memory=1 << 16) as db:
        db["x"] = np.arange(MANY)
        for _ in range(20):
            next((db["x"] * np.ones(MANY)).batches(10, shuffle=True))
        with db.read() as tx:
            next(batches := tx["x"].batches(10))
        with pytest.raises(tensordb.MisuseError, match="has ended"):
            next(batches)
        next(batches := db["x"].batches(10))
    with pytest.raises(tensordb.MisuseError):
        next(batches)


def test_shares_make_up_the_epoch(db):
    x = db.call("arange", MANY)
    places = [{"rank": r, "ranks": 2, "worker": w, "workers": 3} for r in (0, 1) for w in (0, 1, 2)]
    shares = [order_of(x, **place) for place in places]
    order, half = order_of(x), -(-MANY // 2)
    np.testing.assert_array_equal(np.concatenate(shares), [*order[:half], *order[-half:]])
    assert [len(x.batches(256, **place)) for place in places] == [13, 13, 14, 13, 13, 14]
    assert list(x.batches(MANY, worker=0, workers=2)) == []


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("rows", [0, 2, 12, 13, 25, 47, MANY + 1])
def test_ranks_keep_in_step(db, rows, drop_last):
    x, ranks, size = db.call("arange", rows), 3, 4 if rows < MANY else 1000
    each = rows // ranks // size * size if drop_last else -(-rows // ranks)  # as in PyTorch
    seen = []
    for rank in range(ranks):
        how = {"shuffle": True, "seed": 1, "drop_last": drop_last, "rank": rank, "ranks": ranks}
        workers = [x.batches(size, **how, worker=w, workers=2) for w in (0, 1)]
        parts = [list(batches) for batches in workers]
        assert [len(batches) for batches in workers] == [len(part) for part in parts]
        own = parts[0] + parts[1]
        assert [len(batch) for batch in own] == [min(size, each - n) for n in range(0, each, size)]
        seen += [row for batch in own for row in batch]
    assert len(set(seen)) == (len(seen) if drop_last else rows)


def as_a_loader_would(batches, worker, base_seed, results):
    info = types.SimpleNamespace(id=worker, num_workers=2, seed=base_seed + worker)
    sys.modules["torch.utils.data"] = types.SimpleNamespace(get_worker_info=lambda: info)
    results.put(np.concatenate(list(batches())).tolist())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_of_a_loader(db):
    def epoch(batches, base_seed):
        fork = multiprocessing.get_context("fork")
        queues = fork.SimpleQueue(), fork.SimpleQueue()
        workers = [
            fork.Process(target=as_a_loader_would, args=(batches, worker, base_seed, queue))
            for worker, queue in enumerate(queues)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0
        order = queues[0].get() + queues[1].get()
        assert sorted(order) == list(range(1000))
        return order

    db["x"] = np.arange(1000)
    epoch(lambda: db["x"].batches(64, shuffle=True), 5)
    made = db["x"].batches(64, shuffle=True, seed=0)
    db["x"][...] = 0
    assert epoch(lambda: made, 5) != epoch(lambda: made, 6)
    made.set_epoch(3)
    here = np.concatenate(list(pickle.loads(pickle.dumps(made)))).tolist()
    assert epoch(lambda: made, 7) == here


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"size": 0}, tensordb.InvalidError, "at least one"),
        ({"run": 0}, tensordb.InvalidError, "at least one"),
        ({"also": np.ones(4)}, tensordb.ShapeError, "5 and 4 rows"),
        ({"also": 3}, tensordb.ShapeError, "no rows"),
        ({"worker": 2, "workers": 2}, tensordb.InvalidError, "below workers"),
        ({"workers": 2}, tensordb.InvalidError, "below workers"),
        ({"shuffle": True, "rank": 0, "ranks": 2}, tensordb.InvalidError, "give a seed"),
    ],
)
def test_refusals(db, options, error, words):
    with pytest.raises(error, match=words):
        db.store("x", np.ones(5)).batches(**{"size": 2} | options)
