"""A write stores only the blocks that it changes, also when it replaces a whole tensor."""

import random

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensordb
import tensordb.xarray
import xarray as xr
from numpy.testing import assert_array_equal
from records import adding, blocks, format_reader
from safetensors.numpy import save_file


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f4")


def test_storing_the_same_values_again_adds_nothing(db):
    x = noise(40, 60)
    x[3, 4] = np.nan
    db.store("a", x, chunks=(10, 20))
    with adding(db) as added:
        db["a"] = x
        db["a"][...] = x
        db["a"][3:5] = x[3:5]
        db["a"][[1, 30], [2, 50]] = x[[1, 30], [2, 50]]
        db.update(a=x)
        db.exec("a = a * 1; rechunk(a, (10, 20))")
        db.store("a", x, fill=np.nan)
        db["a"] = da.from_array(x, (7, 13))
    assert not added
    assert_array_equal(db["a"], x)


@pytest.mark.parametrize("wrap", [np.asarray, lambda x: da.from_array(x, (7, 13))])
@pytest.mark.parametrize(("rows", "new"), [(40, 1), (50, 4), (30, 1), (25, 4), (45, 4)])
def test_a_replacement_stores_the_chunks_that_changed(db, wrap, rows, new):
    x = noise(50, 60)
    old = db.store("a", x[:40], chunks=(10, 20))
    y = x[:rows].copy()
    y[11, 21] = 5
    with adding(db) as added:
        db["a"] = wrap(y)
    assert added == {"P": new}
    assert_array_equal(db["a"], y)
    assert_array_equal(old, x[:40])
    assert_array_equal(db.read("before-0")["a"], x[:40])
    db.resize("a", (50, 60))
    assert not db["a"][rows:].any()


def test_a_tensor_that_was_grown_is_shared_too(db):
    db["a"] = noise(0, 500)
    for seed in range(3):
        db.append("a", noise(100, 500, seed=seed))
    db.resize("a", (310, 500))
    with adding(db) as added:
        db["a"] = np.asarray(db["a"])
    assert not added


def test_a_ring_is_shared_too(db):
    db.store("a", noise(20, 300, 300))
    db.store("t", np.array([f"w{i}" for i in range(20)][::-1]))
    db["t"][0] = "the last word"
    for seed in range(3):
        db.append("a", noise(300, 300, seed=seed))
        db.exec("trim(a, 1); trim(t, 1)")
    x, words = np.asarray(db["a"]), db["t"].tolist()
    with adding(db) as added:
        db["a"] = x
        db["a"] = da.from_array(x, 170)
    assert not added
    db.update(t=np.array(words), a=x[:-1])
    db.verify()
    assert_array_equal(db["a"], x[:-1])
    assert db["t"].tolist() == words


@pytest.mark.parametrize("layout", [{}, {"chunks": (16, 50)}, {"sparse": True}])
def test_values_that_round_to_the_stored_ones_add_nothing(db, layout):
    x = noise(300, 400) + 10  # an entry never rounds to the fill value
    db.store("a", x, tolerance=0.1, **layout)
    stored = np.asarray(db["a"])
    with adding(db) as added:
        db.store("a", x, tolerance=0.1, **layout)
        db.store("a", da.from_array(stored + 0.01, 170), tolerance=0.1, **layout)
        db["a"][...] = x
        db["a"][3, 4] += 0.01
    assert not added and not db.diff("before-0")
    db["a"] = stored
    db.verify()
    assert_array_equal(db["a"], stored)


def test_a_new_tolerance_keeps_no_trimmed_cells(db):
    db.store("a", [0.3, 1.0, 2.0, 3.0], chunks=(4,))
    db.exec("trim(a, 1)")
    db.store("a", [1.0, 2.0, 3.0], tolerance=0.5)
    db.verify()


def test_zeros_of_another_sign_and_other_nans_are_changes(db):
    db["a"] = np.array([0.0, np.nan, 1.0])
    y = np.array([-0.0, -np.nan, 1.0])
    db["a"] = y
    assert np.asarray(db["a"]).tobytes() == y.tobytes()


def colliding():
    """XXH3 adds a product for each 8 bytes, which is zero where half of them equal its secret."""
    x = np.random.default_rng(1).integers(0, 256, 4000, dtype="u1")
    x[63:67], x[127:131] = [0x7C, 0x01, 0x81, 0x2C], [0xDE, 0xD4, 0x6D, 0xE9]
    y = x.copy()
    y[67:71], y[131:135] = x[131:135], x[67:71]
    return x, y


def test_equal_digests_and_summaries_are_no_proof(db):
    x, y = colliding()
    db["a"] = x
    db.snapshot("x")
    assert_array_equal(db["a"][60:140], x[60:140])
    db["a"] = y
    assert_array_equal(db["a"][60:140], y[60:140])
    first, second = blocks(db.path).values()
    assert first != second and format_reader.xxh3(first) == format_reader.xxh3(second)
    assert_array_equal(db["a"], y)
    assert [difference.cells for difference in db.diff("x")] == [np.sum(x != y)]
    db.restore("x")
    assert_array_equal(db["a"], x)


def test_chunks_that_the_user_chose_stay_where_they_fit(db, tmp_path):
    def chunks_after(value):
        db["a"] = value
        db["fresh"] = 0
        db["fresh"] = value
        return db["a"].chunks if db["a"].chunks != db["fresh"].chunks else "chosen"

    db.store("a", noise(40, 60), chunks=(3, 7))
    assert chunks_after(np.ones((500, 9), "i2")) == (3, 7)
    assert chunks_after(da.ones((2, 2))) == (3, 7)
    assert chunks_after(np.array([["x", "y"]])) == (3, 7)
    np.save(tmp_path / "a.npy", noise(20, 20))
    db.import_file(tmp_path / "a.npy", if_exists="replace")
    assert db["a"].chunks == (3, 7)
    db.rechunk("a")
    assert chunks_after(noise(20, 20)) == chunks_after(noise(900, 900)) == "chosen"
    db.rechunk("a", (3, 7))
    assert chunks_after(noise(20)) == "chosen"
    db.rechunk("a", (10**7,))
    db.exec("a = zeros(10**8)")  # a chunk would hold 80 MB
    assert db["a"].chunks[0] < 10**6


@pytest.mark.parametrize("memory", [None, 1 << 20])
def test_sparse_pages_are_shared(tmp_path, memory):
    db = tensordb.open(tmp_path / "s.tdb", memory=memory)
    x = sp.random(3000, 400, 0.06, "csr", random_state=0)
    db["s"] = x
    for rows in (slice(100, 600), slice(2400, 2990)):  # which leaves pages that are nearly empty
        db["s"][rows, 1:] = 0
    x = sp.csr_matrix(np.asarray(db["s"]))
    with adding(db) as added:
        db["s"] = x
        db.exec("s = s * 1; s[5:900] = s[5:900]")
        db["s"] = da.from_array(x, (700, 400))
    assert not added
    y = x.tolil()
    y[1500, 7] = 9
    with adding(db) as added:
        db["s"] = y.tocsr()
    assert 1 <= added["P"] <= 2
    with adding(db) as added:
        db["s"] = y.tocsr()[:2000]
    assert added["P"] <= 1
    assert_array_equal(db["s"], y[:2000].toarray())
    assert_array_equal(db.read("before-1")["s"], x.toarray())


def test_text_keeps_its_codes_and_only_the_words_that_it_has(db):
    words = np.array([f"cell-{i * 7919 % 20011}" for i in range(20000)], "T")
    db.store("t", words, chunks=(1000,))
    with adding(db) as added:
        db["t"] = words
        db.exec("t = t")
        db["t"] = da.from_array(words.astype(object), 3000)
    assert not added
    changed = words.copy()
    changed[[5, 9000]] = ["a word that is much longer than the others", changed[3]]
    with adding(db) as added:
        db["t"] = changed
    assert added["P"] <= 2 and added["W"] <= 5 and added["X"] <= 6
    assert_array_equal(db["t"], changed)
    assert_array_equal(db.read("before-1")["t"], words)
    stored = format_reader.Reader(db.path).tensors()["t"]
    assert sorted(stored.words) == sorted(set(changed.tolist()))


def test_random_replacements_of_text(db):
    r = random.Random(0)
    cells = ["x"]
    for step in range(60):
        fresh = [f"{step}-{i}" * r.choice([1, 1, 40]) for i in range(r.choice([0, 3, 50, 900]))]
        at = r.randint(0, len(cells))
        cells = cells[:at][: r.choice([0, 9, 2000, 2000])] + fresh + cells[at + r.randint(0, 9) :]
        cells += [None] * r.randint(not cells, 2)
        db["t"] = pd.Categorical(cells) if step % 7 == 3 else np.array(cells, object)
        if step % 3 == 0:
            cells.append(f"more-{step}")
            db.append("t", cells[-1:])
        assert db["t"].tolist() == cells
        db.verify()


def test_checkpoints_share_their_layers_also_in_copies(door, tmp_path):
    db = door.db
    model = {f"layer{i}": noise(300, 300, seed=i) for i in range(4)}
    for step in range(4):
        model[f"layer{step}"] = noise(300, 300, seed=10 + step)
        save_file(model, tmp_path / "model.safetensors")
        with adding(db) as added:
            door.load(tmp_path / "model.safetensors", replace=True)
        assert added["P"] == np.prod(-(-300 // np.array(db["layer0"].chunks))) * (1 if step else 4)
    for name, values in model.items():
        assert_array_equal(db[name], values)
    shared = blocks(db.path)
    db.backup(tmp_path / "backup.tdb")
    db.backup(tmp_path / "sealed.tdb", sealed=True)
    db.close()
    tensordb.compact(db.path)
    for path in (db.path, tmp_path / "backup.tdb", tmp_path / "sealed.tdb"):
        assert blocks(path) == shared


def dataset():
    return xr.Dataset(
        {"sst": (("time", "x"), noise(400, 300)), "site": ("x", [f"s{i}" for i in range(300)])},
        {"time": pd.date_range("2000-01-01", periods=400), "x": np.arange(300.0)},
    )


@pytest.mark.parametrize("mode", ["w", "a"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_dataset_is_stored_again(db, mode, lazy):
    ds = dataset()
    tensordb.xarray.store(ds, db)
    ds.sst[0, 0] = 7
    given = ds.isel(x=slice(None, None, -1)) if mode == "a" else ds
    with adding(db) as added:
        tensordb.xarray.store(given.chunk(time=90, x=200) if lazy else given, db, mode=mode)
    assert added == {"P": 1} and sorted(db) == ["site", "sst", "time", "x"]
    assert_array_equal(db["sst"], ds.sst)
    assert_array_equal(db["site"], ds.site)


def test_netcdf_is_imported_again(door, tmp_path):
    dataset().to_netcdf(tmp_path / "d.nc", encoding={"sst": {"zlib": True, "chunksizes": (7, 90)}})
    door.load(tmp_path / "d.nc")
    with adding(door.db) as added:
        door.load(tmp_path / "d.nc", replace=True)
    assert not added


@pytest.mark.parametrize("sparse", [False, True])
def test_what_a_file_never_wrote_does_not_keep_old_values(db, tmp_path, sparse):
    for places in ([0, 5000, 9000], [0, 7100]):
        with h5py.File(tmp_path / "h.h5", "w") as file:
            a = file.create_dataset("a", (10000, 1000), "f4", chunks=(50, 50))
            for at in places:
                a[at : at + 50, :50] = noise(50, 50, seed=at)
            expected = a[...]
        with adding(db) as added:
            db.import_file(tmp_path / "h.h5", if_exists="replace", sparse=sparse)
        assert_array_equal(db["a"], expected)
    assert added == {"P": 1}


def test_a_replacement_may_read_the_old_tensor_and_may_fail(db, small_blocks):
    class Backwards:
        shape, dtype, ndim = (400, 50), np.dtype("f4"), 2

        def __init__(self, fails_at):
            self.fails_at = fails_at

        def __getitem__(self, box):
            if box[0].start >= self.fails_at:
                raise OSError
            return np.asarray(tx["a"][::-1][box])

    x = noise(400, 50)
    db.store("a", x, chunks=(10, 50))
    with db.write() as tx:
        with pytest.raises(OSError):
            tx["a"] = Backwards(fails_at=300)
        assert_array_equal(tx["a"], x)
        tx["a"] = Backwards(fails_at=400)
    assert list(db) == ["a"]
    assert_array_equal(db["a"], x[::-1])
    db.verify()


@pytest.mark.parametrize("kind", [b"P", b"S", b"W"])
@pytest.mark.parametrize("wrap", [np.asarray, lambda x: da.from_array(x, 333)])
def test_replacing_mends_a_damaged_tensor(tmp_path, kind, wrap):
    path = tmp_path / "d.tdb"
    x = np.array([f"w{i}" for i in range(3000)], object) if kind == b"W" else noise(3000)
    with tensordb.open(path) as db:
        db.store("a", x, chunks=(1000,))
    value = next(v for k, v in format_reader.entries(path).items() if k[9:10] == kind)
    path.write_bytes(path.read_bytes().replace(value, value[:-1] + bytes([value[-1] ^ 1])))
    with tensordb.open(path) as db:
        with pytest.raises(tensordb.CorruptError):
            db.verify()
        db["a"] = wrap(x)
        assert_array_equal(db["a"], x)
        db.verify()


def test_versions_of_times_in_other_units_are_converted_when_joined(db):
    db.store("time", np.arange(3), dims=["time"], attrs={"units": "days since 2000-01-01"})
    db.snapshot("days")
    joined = 'concatenate([at(time, "days"), time])'
    assert db.query(joined).dt.day.tolist() == [1, 2, 3, 1, 2, 3]
    db.store("time", np.arange(3), attrs={"units": "hours since 2000-01-01"})
    assert db.query(joined).dt.hour.tolist() == [0, 0, 0, 0, 1, 2]
