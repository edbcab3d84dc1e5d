"""Stores, transactions, the catalog and upkeep."""

import math
import os

import numpy as np
import pytest
import tensordb
from numpy.testing import assert_array_equal


def test_modes(tmp_path):
    path = tmp_path / "x.tdb"
    for mode in "r", "r+":
        with pytest.raises(FileNotFoundError):
            tensordb.open(path, mode)
    with pytest.raises(ValueError, match="mode"):
        tensordb.open(path, "w")
    assert not os.listdir(tmp_path)
    tensordb.open(path)["a"] = [1]
    with tensordb.open(path, mode="r") as db, pytest.raises(PermissionError):
        db["a"][0] = 2
    (tmp_path / "text").write_text("not a store" * 1000)
    with pytest.raises(tensordb.FormatError):
        tensordb.open(tmp_path / "text")


def test_commit_rollback_and_isolation(db):
    db["a"] = [1, 2]
    with db.read() as reader:
        with pytest.raises(ZeroDivisionError), db.write() as tx:
            tx["a"][0] = 9
            tx["b"] = 1
            raise ZeroDivisionError
        assert (list(db), db["a"].tolist()) == (["a"], [1, 2])
        with db.write() as tx:
            tx["a"][0] = 5
            tx.commit()
        with db.write() as tx:
            tx["a"][1] = 5
            tx.rollback()
        assert (reader["a"].tolist(), db["a"].tolist()) == ([1, 2], [5, 2])
        assert db.version > reader.version
        with pytest.raises(tensordb.ReadOnlyError):
            reader["a"][0] = 1


def test_an_in_place_operator_is_one_commit(db):
    db["a"] = np.zeros((2, 2))
    before = db.version
    db["a"] += 1
    db["a"][0] += 1
    db["a"][0, 0] += 1
    db["b"] = db["a"]
    db["b"][1] = db["a"][0]
    assert db.version == before + 5
    assert db["b"].tolist() == [[3, 2], [3, 2]]


def test_catalog(db):
    made = db.create("t", (0, 3), "f4", chunks=(4, 3), fill=np.nan, dims=("time", None))
    made.append([[1, 2, 3]], "time")
    made.resize((2, 3))
    assert_array_equal(made, np.array([[1, 2, 3], [np.nan] * 3], "f4"))
    assert (made.name, made.dims, made.chunks) == ("t", ("time", None), (4, 3))
    assert math.isnan(made.fill) and made.sum(axis="time").dims == (None,)
    with pytest.raises(ValueError, match=r"exists|already"):
        db.create("t", 1)
    db.rename("t", "é/u")
    db.exec("v = `é/u`[0] * 2")
    del db["é/u"]
    assert dict(db).keys() == {"v"} and len(db) == 1 and db.get("t") is None
    assert "v" in db and "" not in db and 3 not in db
    db.store("big", [2**64 - 1, 1], dtype="u8")
    assert db["big"].tolist() == [2**64 - 1, 1]


def test_attributes(db):
    a = db.store("g/a", [1], attrs={"units": "°C"})
    a.attrs.update(
        range=np.array([1.5, np.inf]), count=np.uint64(2**63), raw=b"x", more={"k": None}
    )
    db["g/a"] = [2]
    assert a.attrs == {
        "units": "°C",
        "range": [1.5, math.inf],
        "count": 2**63,
        "raw": "x",
        "more": {"k": None},
    }
    db.attrs["title"], db.group_attrs("g")["title"] = "store", "group"
    assert (db.attrs["title"], db.group_attrs("g/")["title"]) == ("store", "group")
    with pytest.raises(TypeError, match="JSON"):
        db.attrs.update(fine=1, bad=object())
    del db.attrs["title"]
    assert db.attrs == {} and "title" not in db.attrs


def test_snapshots(db):
    db["a"] = [1]
    db.snapshot("one")
    db["a"][0] = 2
    assert list(db.snapshots()) == ["one"]
    assert db.query('a - at(a, "one")').tolist() == [1]
    with pytest.raises(tensordb.ExistsError):
        db.snapshot("one")
    kept = db.restore("one")
    with db.read(at=kept) as tx:
        assert (db["a"].tolist(), tx["a"].tolist()) == ([1], [2])
    db.delete_snapshot("one")
    with pytest.raises(KeyError, match="snapshot"):
        db.read(at="one")


@pytest.mark.parametrize("threads", [1, 2, 6])
def test_chunks_of_all_sizes_pass_through_many_batches(tmp_path, threads):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 1 << rng.integers(0, 32, (400, 1)), (400, 12_000), np.uint32)
    with tensordb.open(tmp_path / "x.tdb", memory=8 << 20, threads=threads) as db:
        with db.write() as tx:
            tx.store("a", values, chunks=(1, 12_000))
            tx["a"][::2] = values[1::2]
            values[::2] = values[1::2]
            assert_array_equal(tx["a"], values)
        assert_array_equal(db["a"], values)
        db.verify()


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_write_that_is_rolled_back_gives_its_disk_back(tmp_path, failure):
    path = tmp_path / "x.tdb"
    with tensordb.open(path, memory=4 << 20) as db:
        db["a"] = [1, 2]
        with db.read() as reader:
            with pytest.raises(failure), db.write() as tx:
                tx["b"] = np.random.default_rng(0).random(1_000_000)
                assert path.stat().st_size > 4 << 20
                raise failure
            assert max(path.stat().st_size, 512 * path.stat().st_blocks) < 64 << 10
            assert_array_equal(reader["a"], [1, 2])
        db.verify()


def test_upkeep(tmp_path):
    path, values = tmp_path / "x.tdb", np.random.default_rng(0).random(200_000)
    with tensordb.open(path) as db:
        db["junk"], db["a"] = values + 1, values
        del db["junk"]
        db.verify()
        db.backup(tmp_path / "sealed.tdb", sealed=True)
        size = db.info().bytes
        with pytest.raises(tensordb.BusyError):
            tensordb.compact(path)
    tensordb.compact(path)
    assert path.stat().st_size < 0.7 * size
    with tensordb.open(tmp_path / "sealed.tdb") as copy:
        assert copy.info().sealed
        assert_array_equal(copy["a"], values)
        with pytest.raises(PermissionError):
            copy["b"] = 1
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(100))
    with tensordb.open(path) as db, pytest.raises(tensordb.CorruptError) as caught:
        db.verify()
    assert "'a'" in caught.value.__notes__[0]


def test_import_and_export(db, tmp_path):
    values = np.arange(6).reshape(2, 3)
    np.save(tmp_path / "m.npy", values)
    assert db.import_file(tmp_path / "m.npy", dtype="i1", chunks=(1, 3)) == ["m"]
    db.import_file(tmp_path / "m.npy", "m", if_exists="append")
    db.export(tmp_path / "out.npy", db["m"] + 1)
    assert_array_equal(
        np.load(tmp_path / "out.npy"), np.tile(values + 1, (2, 1)).astype("i1"), strict=True
    )
    db["n"] = 2.5
    db.export(tmp_path / "all.npz")
    assert list(np.load(tmp_path / "all.npz")) == ["m", "n"]
    (tmp_path / "t.csv").write_text("title\n1;2,5\n")
    db.import_file(tmp_path / "t.csv", delimiter=";", decimal=",", header=1)
    assert db["t"].tolist() == [[1, 2.5]]
    with pytest.raises(FileNotFoundError):
        db.import_file(tmp_path / "missing.npy")
