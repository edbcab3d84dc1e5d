"""Zarr in and out as xarray and anndata see it, and what an export does to the disk."""

import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensordb
import tensordb.xarray
import xarray as xr
import zarr
from doors import TOOL, Python, Refused, Tool, environment, listed
from test_package_anndata import assert_same, everything

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def weather(start="2001-01-30"):
    random = np.random.default_rng(0)
    field = random.normal(280, 9, (6, 3, 4))
    field[1, 2] = np.nan
    grid, time = ("time", "y", "x"), pd.date_range(start, periods=6, freq="12h")
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}
    return xr.Dataset(
        {
            "t": (
                grid,
                field.astype("f4"),
                {"units": "K", "range": [1.5, 2.5]},
                {"chunks": (4, 2, 3)},
            ),
            "packed": (grid, field, {}, packing),
            "marked": (grid, field, {}, {"_FillValue": 1e20}),
            "count": (grid, random.integers(0, 3, field.shape)),
            "wet": (grid, field > 280),
            "wave": ("x", np.arange(4) * 1j),
            "seen": ("time", time.where(time.day != 31)),
            "lag": ("time", pd.to_timedelta([1, 2, None, 4, 5, 6], "h")),
            "note": ("y", np.array(["é", "", "c"], object)),
            "code": ("y", np.array([b"ab", b"c", b""])),
            "crs": ((), 7, {"nested": {"a": [1, None]}}),
        },
        {
            "time": time,
            "y": ["north", "mid", "south"],
            "x": np.float32([0.5, 1.5, 2.5, 3.5]),
            "lat": (("y", "x"), random.random((3, 4))),
            "height": 2.0,
            "model_day": xr.date_range(
                "2000-02-29", periods=3, calendar="360_day", use_cftime=True
            ),
        },
        {"title": "Weather", "version": 3},
    )


def opened(path, **options):
    store = zarr.storage.ZipStore(path) if path.suffix == ".zip" else path
    return xr.open_zarr(store, chunks=None, **options).load()


@pytest.mark.parametrize("version, name", [(2, "b.zarr"), (3, "b.zarr"), (3, "b.zarr.zip")])
def test_xarray_opens_an_export_identical(door, db, tmp_path, version, name):
    weather().to_zarr(tmp_path / "a.zarr", zarr_format=version)
    expected = opened(tmp_path / "a.zarr")
    assert door.load(tmp_path / "a.zarr") == ""
    assert db["t"].dims == ("time", "y", "x")
    got = opened(door.save(tmp_path / name), consolidated=True)
    xr.testing.assert_identical(got, expected)
    numbers = [name for name, v in expected.variables.items() if v.dtype.kind in "biufcmM"]
    assert [got[name].dtype for name in numbers] == [expected[name].dtype for name in numbers]
    xr.testing.assert_equal(tensordb.xarray.open(db.path)[numbers].compute(), expected[numbers])


def test_a_stored_dataset_is_exported_identical(db, tmp_path):
    data = weather().drop_vars("code").drop_encoding()
    tensordb.xarray.store(data, db)
    db.export(tmp_path / "a.zarr")
    xr.testing.assert_identical(opened(tmp_path / "a.zarr"), data)
    with tensordb.open(tmp_path / "other.tdb") as other:
        other.import_file(tmp_path / "a.zarr")
        xr.testing.assert_identical(tensordb.xarray.open(other.path).compute(), data)


@pytest.mark.parametrize("version", [2, 3])
def test_raw_keeps_packed_numbers(door, db, tmp_path, version):
    weather()[["packed", "marked"]].to_zarr(tmp_path / "a.zarr", zarr_format=version)
    door.load(tmp_path / "a.zarr", raw=True)
    assert_same(np.asarray(db["packed"]), zarr.open_array(tmp_path / "a.zarr/packed")[...])
    xr.testing.assert_identical(opened(door.save(tmp_path / "b.zarr")), opened(tmp_path / "a.zarr"))


def test_stores_are_appended_by_label(door, tmp_path):
    names = ["t", "packed", "note"]
    weather()[names].to_zarr(tmp_path / "a.zarr", zarr_format=2)
    weather("2001-02-02")[names].to_zarr(tmp_path / "b.zarr")
    weather("2001-02-05")[names].drop_encoding().to_zarr(tmp_path / "b.zarr", append_dim="time")
    parts = [tmp_path / "a.zarr", tmp_path / "b.zarr"]
    for part in parts:
        door.load(part, append=True)
    expected = xr.concat(map(opened, parts), "time", data_vars="minimal")
    xr.testing.assert_identical(opened(door.save(tmp_path / "c.zarr")), expected)


def test_a_tree_of_groups(door, tmp_path):
    data = weather()[["t"]]
    tree = xr.DataTree.from_dict({"/": data, "a/b": data * 2, "c": xr.Dataset(attrs={"n": 1})})
    tree.to_zarr(tmp_path / "a.zarr")
    door.load(tmp_path / "a.zarr")
    back = xr.open_datatree(door.save(tmp_path / "b.zarr"), engine="zarr")
    xr.testing.assert_identical(back, tree)


def test_a_selection_brings_its_coordinates(door, db, tmp_path):
    data = weather()[["t"]]
    tensordb.xarray.store(data, db)
    got = opened(door.save_query(tmp_path / "a.zarr", "t[2:, 1]"))
    xr.testing.assert_equal(next(iter(got.values())), data.t[2:, 1])


@pytest.mark.parametrize("door, version", [(Tool, 2), (Python, 3)], indirect=["door"])
def test_anndata_goes_in_and_out(door, db, tmp_path, version):
    settings = {"allow_write_nullable_strings": True}
    data = everything()
    data.uns["ranks"] = data.uns["ranks"].astype([("T", "U2"), ("B", "f4")])
    with anndata.settings.override(**settings):
        group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
        anndata.io.write_elem(group, "/", data)
    assert door.load(tmp_path / "a.zarr") == ""
    assert db["X"].dims == ("obs", "var")
    assert_same(
        anndata.read_zarr(door.save(tmp_path / "b.zarr")), anndata.read_zarr(tmp_path / "a.zarr")
    )


def test_a_matrix_is_exported_as_anndata_on_request(db, tmp_path):
    db["m"] = scipy.sparse.csr_array(np.eye(3))
    db.export(tmp_path / "a.zarr", format="zarr-anndata")
    assert_same(anndata.read_zarr(tmp_path / "a.zarr").X.toarray(), np.eye(3))


@pytest.mark.parametrize("name", ["a.zarr", "a.zip"])
def test_plain_tensors_come_back(db, tmp_path, name):
    random = np.random.default_rng(0)
    dense = {f"d/{code}": random.integers(0, 9, (3, 2)).astype(code) for code in "?bQefD"}
    dense |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2)), "zeros": np.zeros(5, "i2")}
    dense["large"] = random.integers(0, 9, (3, 701, 499)).astype("f8")
    dense["large"][1] = np.nan
    for key, values in dense.items():
        db[key] = values
    db["sparse"] = scipy.sparse.csr_array(np.eye(3))
    db["cube"] = scipy.sparse.coo_array(np.eye(4).reshape(2, 2, 4))
    db["words"] = np.array(["a", None, ""], object)
    db.export(tmp_path / name)

    root = zarr.open_group(
        zarr.storage.ZipStore(tmp_path / name) if "zip" in name else tmp_path / name, mode="r"
    )
    for key, values in dense.items():
        assert_same(np.asarray(root[key][...]), values)
    assert_same(anndata.io.read_elem(root["sparse"]).toarray(), np.eye(3))
    with tensordb.open(tmp_path / "other.tdb") as other:
        other.import_file(tmp_path / name)
        assert list(other) == list(db) and listed(other["words"]) == ["a", None, ""]
        for key in set(db) - {"words"}:
            assert other[key].dims == db[key].dims
            assert_same(np.asarray(other[key]), np.asarray(db[key]))


def test_an_archive_goes_through_a_pipe(db, tmp_path):
    db["a"] = np.arange(5)
    script = (
        '"$0" export test.tdb - --format zarr | "$0" import test.tdb - --format zarr --prefix p/'
    )
    subprocess.run(["sh", "-c", script, TOOL], cwd=tmp_path, env=environment(), check=True)
    assert listed(db["p/a"]) == [0, 1, 2, 3, 4]


def test_an_export_replaces_only_an_empty_folder(door, db, tmp_path):
    db["a"] = np.arange(5)
    (tmp_path / "out.zarr").mkdir()
    door.save(f"{tmp_path}/out.zarr/")
    (tmp_path / "papers.zarr").mkdir()
    (tmp_path / "papers.zarr/thesis").write_text("mine")
    (tmp_path / "file.zarr").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for name in "out.zarr", "papers.zarr", "file.zarr":
        with pytest.raises(Refused, match="exists"):
            door.save(tmp_path / name)
    assert sorted(tmp_path.rglob("*")) == before
    assert listed(zarr.open_array(tmp_path / "out.zarr/a")[:]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", ["z/zarr.json", "z/../../b"])
def test_a_failed_export_leaves_nothing(db, tmp_path, name):
    db["a"] = np.arange(5)
    before = sorted(tmp_path.rglob("*"))
    for target in "a.zarr", "a.zip":
        with pytest.raises(tensordb.Error, match="name"):
            db.export(tmp_path / target, {"a": db["a"], name: db["a"]})
    assert sorted(tmp_path.rglob("*")) == before


def test_a_write_that_fails_midway_leaves_nothing(db, tmp_path):
    db["a"], db["b"] = np.arange(5), np.random.default_rng(0).random(50_000)
    before = sorted(tmp_path.rglob("*"))
    script = 'trap "" XFSZ; ulimit -f 100; exec "$0" export test.tdb a.zarr'
    done = subprocess.run(
        ["sh", "-c", script, TOOL],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 1 and b"cannot write a.zarr" in done.stderr
    assert sorted(tmp_path.rglob("*")) == before
