"""Threads, signals, fork and pickling: nothing crashes or hangs."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensordb

ENDLESS = "sum(sin(arange(10**14)))"


def on_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result(timeout=60)


def test_use_after_the_end(db):
    db["a"] = np.arange(4)
    with db.write() as tx:
        a, lazy, attrs = tx["a"], tx["a"] + np.ones(4), tx["a"].attrs
        blocks = lazy.blocks()
        next(blocks)
    for action in (
        a.compute,
        lazy.compute,
        tx.commit,
        lambda: lazy.shape,
        lambda: lazy + 1,
        lambda: a.__setitem__(0, 1),
        lambda: dict(attrs),
        lambda: next(blocks),
        lambda: db.store("b", lazy),
    ):
        with pytest.raises(tensordb.MisuseError, match="has ended"):
            action()
    tx.abort()
    kept, reader = db["a"], db.read()
    db.close()
    assert reader["a"].sum() == 6
    with pytest.raises(ValueError, match="closed"):
        kept.compute()


def test_a_nested_write_is_an_error(db):
    with tensordb.open(db.path) as twice, db.write() as tx:
        tx["a"] = [1]
        for store in db, twice:
            with pytest.raises(tensordb.MisuseError, match="already has a write"):
                store["b"] = 1
        on_another_thread(lambda: tx.store("c", 1))
        for store in db, twice:
            with pytest.raises(tensordb.MisuseError, match="already has a write"):
                store.write()
    assert list(db) == ["a", "c"]


def test_a_transaction_ends_on_any_thread(db):
    held = [db.write()]
    held[0]["dropped"] = 1
    on_another_thread(held.clear)
    tx = db.write()
    tx["kept"] = 1
    on_another_thread(tx.commit)
    db["later"] = 1
    assert list(db) == ["kept", "later"]


def test_a_writer_times_out(db):
    with db.write(), tensordb.open(db.path, timeout=0) as other, pytest.raises(TimeoutError):
        on_another_thread(other.write)


def test_threads_share_a_transaction(db):
    values = np.arange(200_000).reshape(200, 1000)
    db["a"] = values

    def work(row):
        abandoned = (tx["a"] + values[row]).blocks()
        next(abandoned)
        return int((tx["a"][row] * values[row]).sum())

    with db.read() as tx, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == (values * values).sum(axis=1).tolist()


def test_no_update_is_lost(db):
    db["a"] = np.zeros((2, 2), int)

    def work(_):
        db["a"][0] += 1
        db["a"][1, 0] += 1
        db["a"][[1], 1] += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert db["a"].tolist() == [[40, 40], [40, 40]]


def test_ctrl_c_cancels_and_rolls_back(db):
    # The timer's thread can only run if the evaluation has let go of the GIL.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), db.write() as tx:
            tx["first"] = 1
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            tx["second"] = tx.query(ENDLESS)
        writer = on_another_thread(db.write)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            db.write()
        writer.abort()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert list(db) == []


def test_a_callback_cannot_pull_the_transaction_away(db):
    def meddle(stage, done, total):
        doomed.clear()
        store.close()
        tx.abort()

    store = tensordb.open(db.path, progress=meddle)
    tx = store.read()
    doomed = [tx.query("arange(5)")]
    with pytest.raises(tensordb.MisuseError, match="inside one of its own calls"):
        tx.query(ENDLESS).compute()
    assert tx.query("1 + 1") == 2


def read_row(job):
    tensor, row = job
    return tensor[row].tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_the_store_but_not_the_transactions(db):
    db["a"] = np.arange(4)
    doubled = db["a"] * 2
    with db.read() as reader, db.write() as tx:
        tx["b"] = 1
        inherited = reader["a"] + 1
        if (child := os.fork()) == 0:
            status = 1
            try:
                for action in inherited.compute, tx.commit:
                    with pytest.raises(tensordb.MisuseError, match="fork"):
                        action()
                reader.abort()
                del inherited
                assert doubled.tolist() == [0, 2, 4, 6]
                db["a"][0] = 9  # once the parent has committed
                status = 0
            finally:
                os._exit(status)
        time.sleep(0.05)
        tx.commit()
        assert os.waitpid(child, 0)[1] == 0
        assert inherited.tolist() == [1, 2, 3, 4]
    assert (db["a"][0], db["b"]) == (9, 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_pickling(db):
    values = np.arange(6).reshape(3, 2)
    db["a"] = values
    lazy = np.where(db["a"] > 1, db["a"][:, ::-1] + values, np.int8(0))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        rows = pool.map(read_row, [(lazy, row) for row in range(3)])
        with pytest.raises(IndexError, match="7"):
            pool.map(read_row, [(db["a"], 7)])
    assert rows == np.where(values > 1, values[:, ::-1] + values, 0).tolist()
    with db.read() as tx:
        for bound in tx, tx["a"]:
            with pytest.raises(TypeError, match="cannot be pickled"):
                pickle.dumps(bound)


def test_exit_with_everything_open(python):
    process = python(f"""
        import threading, time, tensordb
        db = tensordb.open("x.tdb")
        db["a"] = [1, 2]
        tx = db.write()
        tx["b"] = 1
        blocks = tx["a"].blocks()
        next(blocks)
        threading.Thread(target=db.query("{ENDLESS}").compute, daemon=True).start()
        time.sleep(0.1)
    """)
    assert process.wait(timeout=60) == 0


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.plain_only
def test_reads_in_one_transaction_use_constant_memory(db):
    db["a"] = np.arange(100.0)
    count = int(os.environ.get("TENSORDB_READS", 100_000))
    with db.read() as tx:
        for reads in 1000, count:
            before = resident_bytes()
            assert sum(float(tx["a"][i % 100]) for i in range(reads)) == 49.5 * reads
        assert resident_bytes() - before < 1 << 20
