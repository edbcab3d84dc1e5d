"""trim with labels and history, rings that run on, and what one frame for each commit writes."""

import os

import numpy as np
import pytest
import records
import scipy.sparse
import tensordb
import tensordb.xarray
import xarray as xr
from numpy.testing import assert_array_equal


def frame(number, shape=(64, 128)):
    return np.random.default_rng(number).random(shape, "f4")


def part(first, count=1):
    days = np.arange(first, first + count)
    return xr.Dataset(
        {
            "frames": (("time", "y", "x"), np.stack([frame(day) for day in days])),
            "across": (("x", "time"), np.add.outer(np.arange(128), days)),
            "note": ("time", [f"{day:0200}" for day in days]),
            "edges": (("time", "ends"), np.stack([days, days + 1], 1)),
            "height": ("y", np.arange(64.0)),
        },
        {"time": ("time", days, {"bounds": "edges"})},
    )


@pytest.mark.parametrize(("name", "axis"), [("frames", 0), ("across", "time"), ("time", -1)])
def test_a_dataset_is_trimmed_in_step_whichever_member_is_named(db, name, axis):
    tensordb.xarray.store(part(0, 11), db)
    db.store("inner/sums", np.arange(11), dims=("time",))
    tensordb.xarray.store(part(100, 11), db, group="apart")
    db.trim(name, 3, axis)
    for member, expected in part(3, 8).variables.items():
        assert_array_equal(db[member].compute(), expected.values)
    assert_array_equal(db["inner/sums"].compute(), np.arange(3, 11))
    assert_array_equal(db["apart/time"].compute(), np.arange(100, 111))
    assert_array_equal(db["frames"].sel(time=5).compute(), frame(5))


def test_the_language_takes_an_axis_by_name_and_both_axes_of_a_matrix_go(db):
    square = np.arange(25).reshape(5, 5)
    db.store("x", np.arange(5), dims=("x",))
    db.store("m", square, dims=("x", "x"), sparse=True)
    db.exec("trim(m, 2, axis='x')")
    assert_array_equal(db["m"].compute().toarray(), square[2:, 2:])
    assert_array_equal(db["x"].compute(), [2, 3, 4])


def test_a_coordinate_and_bounds_without_named_axes_go_too(db):
    db.update({"time": np.arange(4), "edges": np.arange(8).reshape(4, 2)})
    db["time"].attrs["bounds"] = "edges"
    db.store("a", np.arange(4) * 2, dims=("time",))
    db.trim("a", 1)
    db.trim("time", 1)
    found = [db[name].compute().tolist() for name in ("time", "edges", "a")]
    assert found == [[2, 3], [[4, 5], [6, 7]], [4, 6]]


def test_without_labels_only_the_named_tensor_is_trimmed(db):
    for name in "a", "b", "when":
        db.store(name, np.arange(6), dims=("scan",))
    db.trim("a", 2)
    assert [len(db[name]) for name in ("a", "b", "when")] == [4, 6, 6]
    db.exec("trim(b, 2); trim(when, 2); a.attrs['coordinates'] = 'height when'; trim(b, 1)")
    assert [db[name].compute().tolist() for name in ("a", "b", "when")] == [[3, 4, 5]] * 3


def test_a_refused_trim_changes_nothing(db):
    tensordb.xarray.store(part(0, 3), db)
    with db.write() as tx:
        tx.append("frames", frame(3))
        with pytest.raises(tensordb.ShapeError, match=r"cannot trim 4 slices off .* which has 3"):
            tx.trim("frames", 4)
        with pytest.raises(ValueError, match="use resize"):
            tx.trim("frames", -1)
        with pytest.raises(tensordb.AxisError):
            tx.trim("frames", 1, 3)
        with pytest.raises(tensordb.NotFoundError, match="no dimension 'depth'"):
            tx.trim("frames", 1, "depth")
        with pytest.raises(AttributeError, match="only a stored tensor"):
            (tx["frames"] + 1).trim(1)
        tx.resize("frames", (3, 64, 128))
    assert_array_equal(db["frames"].compute(), part(0, 3)["frames"])


def test_values_readers_and_snapshots_keep_what_they_saw(db):
    values = np.stack([frame(number) for number in range(20)])
    db["a"] = values
    db.snapshot("whole")
    handle, before = db["a"], db["a"][:12]
    with db.read() as reader, db.write() as tx:
        tx.append("a", values[0])
        within = tx["a"][5:]
        tx.trim("a", 17)
        assert_array_equal(within.compute(), [*values[5:], values[0]])
        assert_array_equal(reader["a"].compute(), values)
    assert_array_equal(handle.compute(), [*values[17:], values[0]])
    assert_array_equal(before.compute(), values[:12])
    db.restore("whole")
    assert_array_equal(db["a"].compute(), values)


def test_a_trim_writes_no_chunk_and_leaves_the_other_summaries_to_answer(db):
    values = np.arange(64 * 8192).reshape(64, 8192)
    db.store("a", values, chunks=(8, 4096))
    with records.adding(db) as added:
        db.trim("a", 19)
    assert not added and db["a"].sum() == values[19:].sum()
    assert "chunks: 2 read, 10 answered from summaries" in db["a"].sum().explain()


def test_a_sparse_trim_writes_the_one_page_that_it_cuts(db):
    matrix = scipy.sparse.random_array((1000, 1000), density=0.1, format="csr", rng=1)
    db["s"] = matrix
    with records.adding(db) as added:
        db.trim("s", 333)
    assert added == {"P": 1} and (db["s"].compute() != matrix[333:]).nnz == 0


def test_a_vast_tensor_grows_and_is_trimmed_at_the_cost_of_what_it_holds(db):
    db.create("a", (2**20, 2**19, 2**19), "f4", chunks=(4, 64, 64))
    for number in range(1, 6):
        db.resize("a", (2**20 + number, 2**19, 2**19))
        db["a"][-1, number, 2**18] = number
    db.trim("a", 2**20 + 1)
    assert db["a"].sum() == 14 and db["a"][0, 2, 2**18] == 2
    db.create("s", (2**62,), "i1", sparse=True)
    db.trim("s", 5)
    with pytest.raises(tensordb.Error, match="trimmed off"):
        db.append("s", 1)
    db.verify()


def test_storing_a_ring_again_adds_nothing(db):
    db.create("a", (0, 64, 128), "f4")
    for number in range(19):
        db.append("a", frame(number))
    db.trim("a", 3)
    values = db["a"].compute()
    with records.adding(db) as added:
        db["a"][...] = values
        db["a"] = values
    assert not added


@pytest.mark.parametrize("way", ["append", "import", "xarray"])
def test_each_frame_is_written_about_twice(db, tmp_path, way):
    tensordb.xarray.store(part(0)[["frames"]].drop_vars("time")[{"time": slice(0)}], db)
    written, seen = 0, set()
    for number in range(16):
        if way == "append":
            db.append("frames", frame(number))
        elif way == "import":
            np.save(tmp_path / "frames.npy", frame(number)[None])
            db.import_file(tmp_path / "frames.npy", if_exists="append")
        else:
            one = part(number)[["frames"]].drop_vars("time")
            tensordb.xarray.store(one, db, append_dim="time")
        blocks = records.blocks(db.path)
        written += sum(len(blocks[key]) for key in blocks.keys() - seen)
        seen |= blocks.keys()
    db["whole"] = db["frames"].compute()
    assert db["frames"].chunks == db["whole"].chunks and db["frames"].chunks[0] == 8
    assert written < 2 * db["whole"].stored_bytes == 2 * db["frames"].stored_bytes


def test_a_ring_keeps_its_tolerance_and_diff_sees_only_what_came_and_went(db):
    values = np.stack([frame(number, (128, 256)) for number in range(44)])
    db.store("a", values[:24], tolerance=0.01)
    for number in range(24, 44):
        with db.write() as tx:
            tx.append("a", values[number])
            tx.trim("a", 1)
        if number == 30:
            db.snapshot("then")
    db.store("whole", values[20:], tolerance=0.01)
    assert_array_equal(db["a"].compute(), db["whole"].compute())
    assert np.abs(db["a"].compute() - values[20:]).max() <= 0.01
    assert db["a"].stored_bytes < 1.3 * db["whole"].stored_bytes
    del db["whole"]
    (found,) = db.diff("then")
    assert (found.trimmed, found.cells) == ((13, 0, 0), 0)
    db.verify()


def test_frames_of_one_transaction_may_wait_in_the_tail_or_not(db):
    values = np.stack([frame(number, (128, 256)) for number in range(60)])
    db.create("a", (0, 128, 256), "f4")
    for group in np.split(values, [1, 4, 12, 13, 40, 42]):
        with db.write() as tx:
            for one in group:
                tx.append("a", one)
        assert_array_equal(db["a"].compute(), values[: len(db["a"])])
    db.verify()


def test_a_ring_runs_in_a_file_of_steady_size(db):
    def turn(first):
        for day in range(first, first + 24):
            with db.write() as tx:
                tx.append("hits", frame(day, 500) > 0.5)
                for name, variable in part(day).drop_vars("height").variables.items():
                    tx.append(name, variable.values, "time")
                tx.trim("time", 1)
        return os.path.getsize(db.path)

    tensordb.xarray.store(part(0, 10), db)
    db.create("hits", (10, 500), bool, sparse=True, dims=("time", "channel"))
    db.snapshot("start")
    with db.read() as reader:
        turn(10)
        assert_array_equal(reader["frames"].compute(), part(0, 10)["frames"])
    db.delete_snapshot("start")
    sizes = [turn(first) for first in (34, 58, 82)]
    assert sizes[-1] <= 1.05 * sizes[0] and db["note"].stored_bytes < 30 * 220
    xr.testing.assert_equal(tensordb.xarray.open(db.path)[list(part(0))].compute(), part(96, 10))
    assert_array_equal(db["hits"][-1].compute().toarray(), frame(105, 500) > 0.5)
    db.verify()
