"""Appended times stay in order, against xarray's concat and sortby."""

import gzip

import numpy as np
import pytest
import tensordb
import xarray as xr
from tensordb.xarray import store
from writers import Writer, opened, tool

import sparse

pytestmark = pytest.mark.plain_only


@pytest.fixture(params=["tool", "xarray"])
def writer(request, tmp_path):
    return Writer(request.param, tmp_path)


def days(*numbers, dim="time"):
    """Each cell tells its day, and each part counts from its own first one."""
    day = np.array(numbers)
    time = np.datetime64("2000-01-01", "ns") + day.astype("m8[D]")
    variables = {
        "t": ((dim, "site"), np.add.outer(day, [0.25, 0.5])),
        "turned": (("site", dim), np.add.outer([100, 200], day)),
        "note": (dim, [f"day {n}" for n in day]),
    }
    return xr.Dataset(variables, {dim: time, "site": ["ash", "elm"]})


def joined(parts, dim="time"):
    return xr.concat(parts, dim, "minimal", "minimal", "equals", join="exact")


@pytest.mark.parametrize(
    ("parts", "order"),
    [
        ([[3, 4], [1, 2]], "rising"),
        ([[2], [1], [3]], "rising"),
        ([[1, 2], [7, 8], [4, 5], [9]], "rising"),
        ([[0, 2, 4], [1, 3, 5]], "rising"),
        ([[1, 2], [5, 4, 3]], "rising"),
        ([[5], [3, 9, 4]], "rising"),
        ([[6, 5], [4, 3], [9, 8], [7]], "falling"),
        ([[5], [4, 3], [6]], "falling"),
        ([[1, 5, 3], [2], [9], [0]], "given"),
    ],
    ids=str,
)
def test_a_part_goes_where_its_times_say(writer, parts, order):
    writer.append(*(parts := [days(*part) for part in parts]), along="time")
    whole = joined(parts)
    writer.holds(whole if order == "given" else whole.sortby("time", ascending=order == "rising"))


@pytest.mark.parametrize(
    ("dim", "attrs", "is_time"),
    [
        ("time", {"units": "s"}, True),
        ("year", {"axis": "T"}, True),
        ("month", {"units": "months since 2000-01-01"}, True),
        ("member", {}, False),
    ],
)
def test_which_numbers_are_times(writer, dim, attrs, is_time):
    parts = [days(*n, dim=dim).assign_coords({dim: (dim, n, attrs)}) for n in ([3, 4], [1, 2])]
    for part in parts:
        if writer.way == "tool":
            writer.append(part, along=dim)
        else:
            store(part, writer.path, append_dim=dim)
    whole = joined(parts, dim)
    writer.holds(whole.sortby(dim) if is_time else whole, decode_times=False)


def test_by_another_vector(writer):
    parts = [days(n, dim="counter").rename_vars(counter="real") for n in (2, 3, 1)]
    writer.append(*(part.assign_coords(counter=[0]) for part in parts), along="real")
    assert opened(writer.path).note.values.tolist() == ["day 1", "day 2", "day 3"]


def test_missing_and_repeated_times(db):
    def part(*times):
        return xr.Dataset({"t": ("time", list(times))}, {"time": np.array(times, "M8[ns]")})

    parts = [part("2000-02", "2000-02", "2000-03"), part("NaT", "2000-04"), part("2000-01")]
    store(parts[0], db)
    store(parts[1], db, append_dim="time")
    xr.testing.assert_equal(opened(db.path), joined(parts[:2]))
    store(parts[2], db, append_dim="time")
    xr.testing.assert_equal(opened(db.path), joined(parts).sortby("time"))


def test_sparse_lazy_and_tolerant_variables_move(db):
    values = np.random.default_rng(0).normal(size=(40, 300))
    whole = xr.Dataset({"a": (("time", "x"), values)}, {"time": days(*range(40)).time})
    for cut in slice(30, 40), slice(0, 30, 2), slice(1, 30, 2):
        part = whole.isel(time=cut)
        entries = part.a.dims, sparse.COO(part.a.values.clip(1) - 1)
        store(part.chunk(x=100).assign(s=entries), db, append_dim="time", tolerance={"a": 0.01})
    assert abs(np.asarray(db["a"]) - values).max() <= 0.01
    assert db["s"].sparse and (np.asarray(db["s"]) == values.clip(1) - 1).all()


def saved(folder, parts, suffix):
    paths = [folder / f"{n}{suffix}" for n in range(len(parts))]
    for part, path in zip(parts, paths, strict=True):
        if suffix == ".zarr":
            part.to_zarr(path, zarr_format=2)
        else:
            part.to_netcdf(path)
        if suffix.endswith(".gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))
    return paths


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".nc.gz"])
@pytest.mark.parametrize("rises", [True, False])
def test_the_files_of_one_import(tmp_path, db, suffix, rises):
    steps = [[10, 11], [1, 2], [20, 22], [3, 4], [21, 23]]
    parts = [days(*sorted(n, reverse=not rises)).assign_attrs(first=n[0]) for n in steps]
    paths = saved(tmp_path, parts, suffix)
    tool("import", tmp_path / "tool.tdb", *paths, "--append=time")
    names = db.import_file(iter(paths), if_exists="append", append_dim="time")
    assert sorted(names) == ["note", "site", "t", "time", "turned"]
    for found in opened(tmp_path / "tool.tdb"), opened(db.path):
        xr.testing.assert_equal(found, joined(parts).sortby("time", ascending=rises))
        assert found.first == (10 if suffix == ".nc.gz" else 1 if rises else 21)


def test_files_before_the_stored_times(tmp_path, db):
    parts = [days(n).isel(time=0) for n in (8, 9, 2, 1, 3)]
    paths = saved(tmp_path, parts, ".nc")
    db.import_file(paths[:2], if_exists="append", append_dim="time")
    before = db["t"][:]
    db.import_file(paths[2:], if_exists="append", append_dim="time")
    xr.testing.assert_equal(opened(db.path), days(1, 2, 3, 8, 9).transpose("time", ...))
    assert before.tolist() == days(8, 9).t.values.tolist()


def test_files_without_times_keep_their_order(tmp_path, db):
    parts = [days(n, dim="member").assign_coords(member=[n]) for n in (3, 1, 2)]
    db.import_file(saved(tmp_path, parts, ".nc"), if_exists="append", append_dim="member")
    xr.testing.assert_equal(opened(db.path), joined(parts, "member"))


@pytest.mark.parametrize(("last", "order"), [("2024-02-01 06:00", [1, 2, 3]), ("soon", [3, 2, 1])])
def test_tables_with_dates(tmp_path, db, last, order):
    rows = {"mar": "2024-03-01,3,c", "feb": f"{last},2,b", "jan": "2024-01-31,1,a"}
    for name, row in rows.items():
        (tmp_path / f"{name}.csv").write_text(f"date,rain,sky\n{row}\n")
    paths = [tmp_path / f"{name}.csv" for name in rows]
    tool("import", db.path, *paths, "--as", "log", "--append")
    assert db["log"].tolist() == [[n] for n in order]
    assert db["log_sky"].tolist() == [" abc"[n] for n in order]
    assert db["date"][order.index(1)].tolist() == "2024-01-31"


def test_several_files_are_all_or_none(tmp_path, db):
    paths = saved(tmp_path, [days(1), days(2), days(2)], ".nc")
    with pytest.raises(tensordb.InvalidError, match="one file"):
        db.import_file(paths)
    with pytest.raises(tensordb.InvalidError, match="no files"):
        db.import_file([], if_exists="append")
    with pytest.raises(tensordb.InvalidError, match="each of the 3 files"):
        db.import_file(paths, if_exists="append", sample="a")
    with pytest.raises(FileNotFoundError, match="absent"):
        db.import_file([paths[0], tmp_path / "absent.nc"], if_exists="append")
    tx = db.write()
    with pytest.raises(tensordb.InvalidError, match=r"2\.nc.*already stored"):
        tx.import_file(paths, if_exists="append", append_dim="time")
    with pytest.raises(tensordb.Error, match="aborted"):
        tx.commit()
    assert not list(db)
