"""What differs between versions, against NumPy's comparison of the two."""

import json
import random
import subprocess

import doors
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensordb
from records import blocks


def tool(db, *args, status=0):
    line = [doors.TOOL, "diff", db.path, *args]
    done = subprocess.run(line, capture_output=True, text=True, env=doors.environment())
    assert done.returncode == status, done.stderr
    return done


def check_cells(found, old, new, trimmed=None):
    """`found` is None if the tensor was not listed."""
    skips = trimmed or (0,) * old.ndim
    old = old[(*(slice(max(n, 0), None) for n in skips), ...)]
    starts = [max(-n, 0) for n in skips]
    new = new[(*(slice(n, None) for n in starts), ...)]
    common = (*(slice(min(pair)) for pair in zip(old.shape, new.shape)), ...)
    old, new = old[common], new[common]
    lacks = pd.isna(old), pd.isna(new)
    differs = np.asarray((old != new) & ~(lacks[0] & lacks[1]))
    if found is None:
        assert not differs.any()
        return
    assert (found.compared, found.cells) == (old.size, differs.sum())
    assert ("values" in found.changes) == differs.any()
    assert found.missing == np.sum(lacks[0] != lacks[1])
    both = differs & ~lacks[0] & ~lacks[1]
    if old.dtype != object:
        gaps = [abs(a - b) for a, b in zip(old[both].tolist(), new[both].tolist())]
        assert found.largest == pytest.approx(max(gaps, default=0), rel=1e-15)
    if differs.any() and "fill" not in found.changes:
        places = np.argwhere(differs) + np.array(starts, int)
        assert found.region == tuple(map(slice, places.min(0), places.max(0) + 1))


def cells_of(tensor):
    return np.array(tensor.tolist(), object if tensor.dtype.kind == "T" else tensor.dtype).reshape(
        tensor.shape
    )


class History:
    def __init__(self, db, seed):
        self.db, self.r, self.rng = db, random.Random(seed), np.random.default_rng(seed)
        self.text = self.r.random() < 0.25
        self.rank = self.r.choice([0, 1, 1, 2, 2, 2, 3])
        self.dtype = self.any_dtype()
        self.store(self.values([self.r.randint(1, 24) for _ in range(self.rank)]))

    def any_dtype(self):
        return object if self.text else self.r.choice("? i1 u2 i8 u8 f2 f4 f8 c8".split())

    def values(self, shape):
        pool = [None, "", "a", *(f"w{self.r.randint(0, 9)}" for _ in range(3))] if self.text else []
        pool = pool or [0, 0, 0, 1, 2, 100]
        if np.dtype(self.dtype).kind in "fc":
            pool += [np.nan, np.inf, -np.inf, 0.5]
        return np.array(pool, self.dtype)[self.rng.integers(0, len(pool), shape), ...]

    def store(self, x):
        sparse = bool(self.rank) and self.r.random() < 0.4
        chunks = None if sparse else [self.r.randint(1, 9) for _ in x.shape] or None
        fill = None if self.text else self.r.choice([None, None, None, 1])
        self.db.store(
            "a", x, dtype="str" if self.text else None, sparse=sparse, chunks=chunks, fill=fill
        )

    def change(self):
        r, a = self.r, self.db["a"]
        x, axis = cells_of(a), r.randrange(self.rank or 1)
        action = r.choice(
            ["cell", "again", "again", "anew", "dtype", "same"] + ["shape"] * self.rank
        )
        if action in ("cell", "again") and x.size:
            cell = tuple(r.randrange(n) for n in x.shape)
            x[cell] = self.values(())[()]
            if action == "cell":
                a[cell] = x[cell]
            else:
                x = x[: r.randint(1, 30)] if self.rank and r.random() < 0.3 else x
                self.db.store("a", x, dtype=a.dtype, sparse=a.sparse)
        elif action == "anew":
            if r.random() < 0.5:
                del self.db["a"]
            self.store(x)
        elif action == "dtype":
            self.dtype = self.any_dtype()
            self.store(self.values(x.shape))
        elif action == "shape" and r.random() < 0.4:
            self.db.exec(f"trim(a, {min(r.randint(0, 5), x.shape[axis])}, axis={axis})")
        elif action == "shape" and r.random() < 0.5:
            a.append(self.values([1 if i == axis else n for i, n in enumerate(x.shape)]), axis)
        elif action == "shape":
            a.resize([max(n + r.randint(-4, 4), 1) for n in x.shape])


def check_history(db, seed):
    with db.write() as tx:
        history = History(tx, seed)
        tx.snapshot("old")
        old = cells_of(tx["a"])
        for _ in range(history.r.randint(1, 4)):
            history.change()
        new = cells_of(tx["a"])
        for names, sides in [(("old", None), (old, new)), ((None, "old"), (new, old))]:
            (found,) = tx.diff(*names) or [None]
            check_cells(found, *sides, found and found.trimmed)
            changes = found.changes if found else ()
            assert ("shape" in changes) == (old.shape != new.shape)
            assert ("dtype" in changes) == (old.dtype != new.dtype)
        if seed % 10:
            return tx.abort()
    db.verify()
    db.delete_snapshot("old")


@pytest.mark.parametrize(("memory", "first_seed"), [(None, 0), (20_000, 1000)])
def test_random_histories(tmp_path, memory, first_seed):
    with tensordb.open(tmp_path / "h.tdb", memory=memory) as db:
        for seed in range(first_seed, first_seed + 300):
            check_history(db, seed)


def test_blocks_that_are_shared_are_not_read(tmp_path):
    """They are damaged first, so reading one would fail."""
    path, rng = tmp_path / "d.tdb", np.random.default_rng(0)
    model = {name: rng.standard_normal((64, 64)) for name in ("same", "changed", "ring")}
    entries = sp.random(2000, 500, 0.05, "lil", random_state=0)
    words = np.array([f"word {i}" for i in range(4000)], object)
    with tensordb.open(path) as db:
        for name, x in model.items():
            db.store(name, x, chunks=(16, 16))
        db.store("t", words, chunks=(500,))
        db["s"] = entries
        db.snapshot("old")
        before = blocks(path)
        model["changed"][20, 40:42] += [0.25, -2]
        entries[1000, 7], words[700] = 50, "another"
        db.update(model, s=entries, t=words)
        db.exec("trim(ring, 20)")
    data, records = path.read_bytes(), blocks(path)
    for key, value in before.items():
        is_shared = sum(other[:-8] == key[:-8] for other in records) == 1
        holds_new_word = key[9:-8] == b"P" + (1).to_bytes(8, "big")
        if is_shared and key[9:10] != b"X" and not holds_new_word:
            data = data.replace(value, value[:-1] + bytes([value[-1] ^ 1]))
    path.write_bytes(data)
    with tensordb.open(path) as db:
        found = {difference.name: difference for difference in db.diff("old")}
        assert "read 7 chunks" in tool(db, "old", "--stats").stderr
        with pytest.raises(tensordb.CorruptError):
            db.verify()
    assert (
        {name: (d.cells, d.blocks_read, d.region) for name, d in found.items()}
        == {
            "changed": (2, 2, np.s_[20:21, 40:42]),
            "ring": (0, 0, None),
            "s": (1, 3, np.s_[1000:1001, 7:8]),  # the page has split
            "t": (1, 2, (np.s_[700:701],)),
        }
    )
    assert found["ring"].trimmed == (20, 0)


def test_huge_tensors_cost_what_they_store(db):
    for fill in (0, 2):
        for name, sparse in [("d", False), ("s", True)]:
            if name in db:
                del db[name]
            chunks = None if sparse else (10 + fill, 100)
            db.create(name, (10**9, 10**9), sparse=sparse, fill=fill, chunks=chunks)
            db[name][5, 10**8] = 7
        db.snapshot(str(fill))
    assert [(d.cells, d.largest) for d in db.diff("0", "2")] == [(10**18 - 1, 2)] * 2


def test_integers_are_compared_exactly(db):
    db.update(i=np.array([2**62, -(2**63)]), u=np.array([2**64 - 1], "u8"))
    db.snapshot("old")
    db.update(i=np.array([2**62 + 1, 2**63 - 1]), u=np.array([2**64 - 2], "u8"))
    assert [(d.cells, d.largest) for d in db.diff("old")] == [(2, 2.0**64), (1, 1)]


def test_a_tolerance_is_a_difference(db):
    x = np.random.default_rng(0).standard_normal(1000)
    db["a"] = x
    db.snapshot("old")
    db.store("a", x, tolerance=0.25)
    (found,) = db.diff("old")
    check_cells(found, x, np.asarray(db["a"]))
    assert (found.old.tolerance, found.new.tolerance) == (None, 0.25)
    assert tool(db, "old").stdout.startswith("~ a  tolerance none -> 0.25; 1000 of 1000 cells")
    assert json.loads(tool(db, "old", "--json").stdout)[0]["new"]["tolerance"] == 0.25


@pytest.fixture
def changed(db):
    db.store("w", np.arange(6.0).reshape(2, 3), dims=["y", "x"], attrs={"units": "K", "n": [1, 2]})
    db.store("gone", [1], attrs={"note": 1})
    db.update(kind=pd.Categorical(["a", "b"]), same=[np.nan], flat=[1, 2], cut=np.ones((4, 4)))
    db.attrs["title"] = "x"
    db.snapshot("old")
    db.store("w", np.array([[0, 1.5, np.nan], [3, 4, 5], [6, 7, 8]], "f4"), dims=["y", None])
    db["w"].attrs["units"] = "\x1b[2J\x9b" + "é" * 40
    tensordb._core.attr_set((tx := db.write())._txn(), "w", "n", "[1,2]")  # spaced otherwise
    tx.commit()
    db.exec("rechunk(cut, (2, 4)); del gone; flat = [['a']]")
    db.update(kind=pd.Categorical(["a", "b"], ["b", "a"]), same=[-np.nan], new=sp.eye(3))
    db.group_attrs("g")["step"] = np.int8(3)
    del db.attrs["title"]
    return db


def test_the_tool_lists_a_line_for_each(changed):
    assert tool(changed, "old").stdout.splitlines() == [
        "~ cut  chunks (4, 4) -> (2, 4)",
        "~ flat  shape (2,) -> (1, 1); dtype int64 -> str",
        "- gone  (1,) int64 dense",
        "~ kind  categories differ",
        "+ new  (3, 3) float64 sparse",
        "~ w  shape (2, 3) -> (3, 3); dtype float64 -> float32; dims (y, x) -> (y, -); "
        "2 of 6 cells in [0:1, 1:3], by up to 0.5, 1 to or from NaN",
        '- (store)  attribute title = "x"',
        "+ g/  attribute step = 3",
        '~ w  attribute units = "K" -> "\\u001b[2J\\u009b' + "é" * 24 + "...",
    ]
    assert tool(changed, "old", "old").stdout == ""
    assert "there is no snapshot 'olden'" in tool(changed, "old", "olden", status=1).stderr
    assert tool(changed, "olden", "--json", status=1).stdout == ""


def test_json_and_python_say_the_same(changed):
    assert json.loads(tool(changed, "old", "old", "--json").stdout) == []
    listed, found = json.loads(tool(changed, "old", "--json").stdout), changed.diff("old")
    assert [(x["name"], x["attribute"], tuple(x["changes"])) for x in listed] == [
        difference[:3] for difference in found
    ]
    described = {"layout": "dense", "fill": 0.0}
    assert listed[5] == {
        "name": "w",
        "attribute": None,
        "changes": ["values", "shape", "dtype", "dims"],
        "old": described
        | {"dtype": "float64", "shape": [2, 3], "chunks": [2, 3], "dims": ["y", "x"]},
        "new": described
        | {"dtype": "float32", "shape": [3, 3], "chunks": [3, 3], "dims": ["y", None]},
        "compared": 6,
        "cells": 2,
        "missing": 1,
        "largest": 0.5,
        "start": [0, 1],
        "stop": [1, 3],
        "blocks_read": 2,
    }
    assert found[5].new == ((3, 3), np.float32, False, (3, 3), 0, ("y", None), None)
    assert (listed[-1]["old"], listed[-1]["new"]) == ("K", changed["w"].attrs["units"])
    assert (found[-2].old, found[-2].new, type(found[-2].new)) == (None, 3, np.int8)
    with pytest.raises(tensordb.NotFoundError):
        changed.diff("olden")
