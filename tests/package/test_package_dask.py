"""Dask, on threads and on a cluster of processes."""

import gc
import pickle
import threading
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import tblib.pickling_support
import tensordb
from numpy.testing import assert_array_equal
from tensordb.dask import from_tensor, store

VALUES = np.random.default_rng(5).integers(0, 1000, (64, 90))


@pytest.fixture
def db(db):
    db.store("a", VALUES, chunks=(8, 20))
    with dask.config.set({"array.chunk-size": "8KiB"}):
        yield db


def wait_for_no_readers(db):
    deadline = time.monotonic() + 30
    while db.info().readers and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.02)
    assert db.info().readers == 0


def failing(array):
    def check(block, block_id=None):
        if block_id[0] == 3:
            time.sleep(0.1)
            raise ZeroDivisionError
        return block

    return array.map_blocks(check, dtype=array.dtype)


def test_tasks_are_whole_chunks(db):
    array = from_tensor(db.path, "a")
    assert array.npartitions > 4
    for lengths, chunk in zip(array.chunks, (8, 20)):
        assert all(length % chunk == 0 for length in lengths[:-1])
    assert_array_equal(array[::-3, [1, 50]], VALUES[::-3, [1, 50]])
    assert_array_equal(from_tensor(db, "a * 2 + a[0]"), VALUES * 2 + VALUES[0])
    assert from_tensor(db, "max(a)").compute() == VALUES.max()


def test_a_version_is_kept_as_long_as_its_arrays(db):
    version = db.version
    total = from_tensor(db.path, "a").sum()
    assert (db.version, db.snapshots()) == (version, {})
    del db["a"]
    db["b"] = db["c"] = 1
    assert total.compute() == VALUES.sum()
    del total
    wait_for_no_readers(db)
    with pytest.raises(KeyError):
        from_tensor(db.path, "a")
    wait_for_no_readers(db)


def test_an_array_outlasts_its_snapshot_and_needs_no_turn_at_writing(db):
    db.snapshot("s")
    array = from_tensor(db.path, "a", at="s")
    db.delete_snapshot("s")
    db["a"][:] = 0
    db.snapshot("s")
    with db.write() as tx:
        zeros = from_tensor(db.path, "a")
        tx["a"][:] = 1
    db["a"][:] = 2
    assert_array_equal(array, VALUES)
    assert not zeros.any().compute()


def test_a_task_whose_version_is_gone_reads_only_what_has_not_changed(db):
    db["b"] = VALUES
    pickled = {text: pickle.dumps(from_tensor(db, text)) for text in ("a", "b", "b + 1", "a + b")}
    wait_for_no_readers(db)
    db["a"][0] = 0
    assert_array_equal(pickle.loads(pickled["b"]), VALUES)
    assert_array_equal(pickle.loads(pickled["b + 1"]), VALUES + 1)
    for text in "a", "a + b":
        with pytest.raises(tensordb.StaleError, match="'a' has changed"):
            pickle.loads(pickled[text]).compute()


def test_a_sealed_copy_needs_no_lock(db, tmp_path):
    db.backup(tmp_path / "sealed.tdb", sealed=True)
    assert_array_equal(from_tensor(tmp_path / "sealed.tdb", "a"), VALUES)
    assert not (tmp_path / "sealed.tdb-lock").exists()


def test_store_on_threads(db, tmp_path):
    array = from_tensor(db.path, "a")
    store(array - array.max(), db.path, "a", chunks=(7, 7))
    db["scalar"], db["empty"] = array.sum(), array[:0]
    with pytest.raises(ZeroDivisionError):
        store(failing(array), db.path, "a")
    with pytest.raises(ZeroDivisionError):
        store(failing(array), tmp_path / "new.tdb", "a")
    assert not list(tmp_path.glob("new*"))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        store(array[array > 5], db.path, "b")
    assert_array_equal(db["a"], VALUES - VALUES.max())
    assert (list(db), db["scalar"], db["empty"].shape) == (
        ["a", "empty", "scalar"],
        VALUES.sum(),
        (0, 90),
    )


@pytest.mark.plain_only
def test_sparse_blocks(db):
    db.store("s", VALUES * (VALUES > 700), sparse=True)
    array = from_tensor(db.path, "s")
    assert array.npartitions > 1
    store(array, db.path, "t")
    assert db["t"].sparse
    assert_array_equal(db["t"], VALUES * (VALUES > 700))


@pytest.mark.parametrize(
    "kind",
    [x for x in vars(tensordb).values() if isinstance(x, type) and issubclass(x, tensordb.Error)],
)
def test_errors_come_back_from_workers_as_they_were(kind):
    error = kind("what went wrong")
    error.detail = 7
    tblib.pickling_support.install(error)  # as a worker does
    back = pickle.loads(pickle.dumps(error))
    assert (type(back), str(back), back.detail) == (kind, "what went wrong", 7)


def reduce_during_commits(db, client):
    array, stop, commits = from_tensor(db.path, "a"), threading.Event(), []

    def write():
        while not stop.wait(0.005):
            db["a"] += 1
            commits.append(1)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        while len(commits) < 20:
            assert_array_equal(array.sum(axis=0).compute(), VALUES.sum(axis=0))
    finally:
        stop.set()
        writer.join()
    assert_array_equal(db["a"], VALUES + len(commits))
    db["a"] = db["a"] - len(commits)


def persist_without_the_array(db, client):
    gate = distributed.Event()

    def late(_):
        return gate.wait(60)

    blockers = client.map(late, range(2), pure=False)
    while sum(map(len, client.processing().values())) < 2:
        time.sleep(0.01)
    persisted = (from_tensor(db.path, "a") + 1).persist()
    gc.collect()
    db["a"] += 1
    gate.set()
    assert all(client.gather(blockers))
    assert_array_equal(persisted.compute(), VALUES + 1)
    db["a"] -= 1


def store_or_abort(db, client):
    source = da.from_array(VALUES, (8, 90))
    version = db.version
    for name in "a", "b":
        with pytest.raises(ZeroDivisionError):
            store(failing(source * 2), db.path, name)
    assert (list(db), db.version) == (["a"], version)
    assert_array_equal(db["a"], VALUES)
    db.verify()

    kept = (source * 2).persist()
    store(kept, db.path, "b")
    assert db.version == version + 1
    store(from_tensor(db.path, "b").T + kept.T, db.path, "b")
    store(kept.sum(), db.path, "c")
    assert_array_equal(db["b"], 4 * VALUES.T)
    assert db["c"] == 2 * VALUES.sum()


def xarray_during_commits(db, client):
    import xarray as xr

    with xr.open_dataset(db.path, engine=tensordb.xarray.Backend, chunks={}) as dataset:
        db["a"] += 1
        assert dataset.a.sum().compute() == VALUES.sum()


@pytest.mark.plain_only
def test_on_a_cluster_of_processes(db, tmp_path):
    """One test, since a cluster is slow to start."""
    no_pages = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    with (
        dask.config.set({**no_pages, "temporary-directory": str(tmp_path)}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for part in (
            reduce_during_commits,
            persist_without_the_array,
            store_or_abort,
            xarray_during_commits,
        ):
            part(db, client)
            wait_for_no_readers(db)
