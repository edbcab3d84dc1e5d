"""Selecting by label, labels that follow expressions, and the commit rule, against xarray."""

import datetime
import pickle

import cftime
import numpy as np
import pandas as pd
import pytest
import records
import tensordb
import tensordb.xarray
import xarray as xr
from writers import Refused, tool


def make(times="2005-01-01", step="D", lat=(10, 5, 0, -5, -10), count=70, calendar="standard"):
    time = xr.date_range(times, periods=count, freq=step, calendar=calendar)
    lon = np.float32([0.1, 90.1, 180.1, 270.1, 350.1])
    values = np.random.default_rng(0).random((count, len(lat), len(lon)))
    coords = {"time": time, "lat": np.float64(lat), "lon": lon}
    return xr.Dataset(
        {"a": (("time", "lat", "lon"), values), "w": ("lat", np.cos(np.deg2rad(lat)))}, coords
    )


@pytest.fixture
def ds(db):
    tensordb.xarray.store(made := make(), db)
    return made


def assert_labelled_like(tensor, expected):
    assert tensor.dims == expected.dims
    np.testing.assert_allclose(np.asarray(tensor), expected.values)
    assert set(tensor.coords) == set(expected.dims) & set(expected.indexes)
    for dim, labels in tensor.coords.items():
        if expected[dim].dtype.kind == "M":
            for field in "year", "dayofyear", "hour":
                wanted = getattr(expected[dim].dt, field)
                np.testing.assert_array_equal(getattr(labels.dt, field), wanted)
        else:
            np.testing.assert_array_equal(np.asarray(labels), expected[dim])


SELECTIONS = [
    {"time": "2005-02"},
    {"time": "2005"},
    {"time": "2005-02-03"},
    {"time": slice("2005-01-30", "2005-02")},
    {"time": slice("2005-02-10", None, 7)},
    {"time": slice("2010", "2011")},
    {"time": datetime.datetime(2005, 1, 9)},
    {"time": np.datetime64("2005-02-01")},
    {"time": pd.to_datetime(["2005-02-01", "2005-01-02"])},
    {"time": ["2005-02-01", "2005-01-02"]},
    {"time": "2005-01-09T13:00", "method": "nearest"},
    {"time": ["2005-01-09T13:00", "2005-01-04T00:00"], "method": "ffill"},
    {"lat": 5, "lon": 90.1},
    {"lat": slice(5, -5)},
    {"lat": slice(None, 0), "lon": slice(90, None)},
    {"lat": [-5, 10], "lon": [180.1, 0.1, 0.1]},
    {"lat": []},
    {"lat": 0.2, "lon": 200.3, "method": "nearest"},
    {"lat": [2.5, -99, 99], "lon": [46, 400], "method": "nearest"},
    {"lat": 1, "lon": 100, "method": "ffill"},
    {"lat": 1, "lon": 100, "method": "bfill"},
    {"lat": 1, "method": "nearest", "tolerance": 1},
    {"lat": np.array([True, False, True, False, False])},
    {"lat": xr.DataArray([5, 0], dims="site"), "lon": xr.DataArray([0.1, 180.1], dims="site")},
]


def test_sel_is_xarrays(db, ds):
    for selection in SELECTIONS:
        assert_labelled_like(db["a"].sel(**selection), ds.a.sel(**selection))
        assert_labelled_like((db["a"] * 2).T.sel(**selection).T, (ds.a * 2).T.sel(**selection).T)


def test_isel_is_xarrays(db, ds):
    for index in (
        {"time": -1},
        {"lon": slice(None, None, -2), "time": 3},
        {"time": [5, 1], "lat": 0, "lon": [0, 4, 2]},
        {"lat": np.arange(5) > 2},
    ):
        assert_labelled_like(db["a"].isel(index), ds.a.isel(index))


def test_a_range_takes_its_bounds_in_either_order(db, ds):
    assert_labelled_like(db["a"].sel(lat=slice(-5, 5)), ds.a.sel(lat=slice(5, -5)))


@pytest.mark.parametrize(("start", "step"), [("2005-01-01 12:00", "D"), ("2005-01-01", "6h")])
def test_a_day_is_a_period_where_steps_are_finer(db, start, step):
    tensordb.xarray.store(ds := make(start, step), db)
    for date in "2005-01-03", "2005-01-03T12":
        assert_labelled_like(db["a"].sel(time=date), ds.a.sel(time=date))


def test_dates_in_another_calendar(db):
    tensordb.xarray.store(ds := make(calendar="360_day"), db)
    for date in slice("2005-02-29", "2005-03-02"), cftime.Datetime360Day(2005, 2, 30):
        np.testing.assert_array_equal(db["a"].sel(time=date), ds.a.sel(time=date))


@pytest.mark.parametrize(
    ("selection", "error", "cause"),
    [
        ({"lat": 1}, KeyError, "'lat' has no label 1.*nearest"),
        ({"lat": [0, 7]}, KeyError, "no label 7"),
        ({"time": "2004"}, KeyError, '"2004"'),
        ({"time": "2005-02-30"}, ValueError, "2005-02-30"),
        ({"lat": 3, "method": "nearest", "tolerance": 1}, KeyError, "near enough"),
        ({"lat": 99, "method": "ffill"}, KeyError, "near enough"),
        ({"lat": "north"}, TypeError, "'lat'"),
        ({"lot": 0}, KeyError, "no dimension 'lot'"),
        ({"lon": slice(350, 10)}, ValueError, "round the globe"),
        ({"lat": 0, "method": "best"}, ValueError, "'best'"),
    ],
)
def test_a_bad_selection_names_its_cause(db, ds, selection, error, cause):
    with pytest.raises(error, match=cause):
        db["a"].sel(**selection)


def test_labels_in_many_chunks_and_any_order(db):
    rng = np.random.default_rng(1)
    ascending = np.cumsum(rng.integers(1, 5, 500))
    for labels in ascending, ascending[::-1], rng.permutation(ascending):
        with db.write() as tx:
            tx.store("x", labels, chunks=16, dims=["x"])
            tx.store("v", np.arange(500), dims=["x"])
        for wanted in rng.uniform(-10, 1300, 12):
            found = db["v"].sel(x=wanted, method="nearest")
            assert found == np.abs(labels - wanted).argmin()
            within = db["v"].sel(x=slice(wanted, wanted + 90))
            assert (
                within.tolist()
                == np.flatnonzero((labels >= wanted) & (labels <= wanted + 90)).tolist()
            )


@pytest.mark.parametrize("dtype", ["i2", "u8", "f4"])
def test_numbers_in_no_order_are_found_whatever_was_written(db, dtype):
    random = np.random.default_rng(2)
    labels = (random.permutation(6000) * 2).astype(dtype)
    labels[7] = labels[2900]

    def check(place=db):
        coordinate = place["id"]
        places = tensordb.with_labels(tensordb.drop_labels(coordinate) * 0, coordinate)
        places = places + np.arange(len(labels))
        for label in [*labels[[7, 600, 1500, -1]], labels.min(), *random.choice(labels, 5)]:
            found = np.ravel(places.sel(id=label))
            np.testing.assert_array_equal(found, np.flatnonzero(labels == label))
        assert places.sel(id=labels[[2000, 3]] * 1.0).tolist() == [2000, 3]
        for absent in -1, 3, 2.5, 30000:
            with pytest.raises(KeyError):
                places.sel(id=absent)

    def filtered():
        db.verify()
        return records.filtered_chunks(db.path, "id")

    db.store("id", labels, chunks=512, dims=["id"])
    check()
    assert filtered() == list(range(1, 11))
    with pytest.raises(ValueError, match=f"label {labels[7]} more than once"):
        db["id"].sel(id=labels[[1, 7]])
    with db.write() as tx:
        tx["id"][600] = labels[600] = 1001
        check(tx)
    check()
    db["id"].append(more := (random.permutation(1000) * 2 + 2001).astype(dtype))
    labels = np.concatenate([labels, more])
    check()
    assert filtered() == list(range(1, 13))
    db["id"].resize(len(labels := labels[:4000]))
    check()
    assert filtered() == list(range(1, 7))
    db.exec("trim(id, 1100, axis=0)")
    labels = labels[1100:]
    check()
    db.verify()
    db["id"][...] = labels = np.sort(labels)
    check()
    db.store("id", labels, chunks=512, dims=["id"])
    assert filtered() == []


def test_other_names_and_meanings(db, ds):
    renamed = db["a"].rename_dims(lat="y")
    assert_labelled_like(renamed.sel(y=5), ds.a.sel(lat=5))
    assert_labelled_like(db["w"].with_labels(np.arange(5)), ds.w.assign_coords(lat=range(5)))
    later = tensordb.with_attrs(db["time"] + (db["time"][31] - db["time"][0]), db["time"])
    assert later.dt.month[0] == 2
    assert tensordb.coord(renamed, "time.month")[-1] == 3
    assert tensordb.time_field(later, "month")[0] == 2


def test_text_labels_and_other_columns(db):
    ds = xr.Dataset(
        {"X": (("obs", "var"), np.arange(12.0).reshape(4, 3))},
        {"obs": ["c", "a", "d", "b"], "var": ["CD3E", "MS4A1", "CD3E"]},
    )
    for name, variable in ds.variables.items():
        db.store(name, variable.values, dims=variable.dims)
    db.store("obs/kind", kinds := np.array(["T", "B", "T", "NK"]), dims=["obs"])
    X = db["X"]
    for selection in {"obs": ["b", "c"]}, {"obs": slice("a", "b")}, {"obs": "d"}, {"var": "CD3E"}:
        assert_labelled_like(X.sel(selection), ds.X.sel(selection))
    with pytest.raises(ValueError, match='"CD3E" more than once'):
        X.sel(var=["CD3E"])
    assert_labelled_like(X.sel(kind="T"), ds.X[kinds == "T"])
    assert_labelled_like(X[db["obs/kind"] == "T"], ds.X[kinds == "T"])
    db["some/X"] = X[[3, 0]]
    for x in X[[3, 0]] + 1, db["some/X"], X[[3, 0]].persist():
        assert x.coords["kind"].tolist() == ["NK", "T"]


def test_writing_through_sel(place):
    tensordb.xarray.store(ds := make(), place)
    place["a"].sel(time="2005-02")[...] -= 0.5
    ds.a.loc["2005-02"] -= 0.5
    picked = place["a"].sel(lat=[0, 5])
    picked *= 2
    assert_labelled_like(picked, ds.a.sel(lat=[0, 5]) * 2)
    assert_labelled_like(place["a"], ds.a)


def test_labels_follow_expressions(place):
    tensordb.xarray.store(ds := make(), place)
    a, w, mask = place["a"], place["w"], np.arange(70) % 3 == 0
    for tensor, expected in (
        (a[5:60:3, ::-1][2:, 1:4], ds.a[5:60:3, ::-1][2:, 1:4]),
        (a[mask][[3, 1]][::-1], ds.a[mask][[3, 1]][::-1]),
        (w[w < 1], ds.w[ds.w < 1]),
        (np.concatenate([a[50:], a[:3]]), xr.concat([ds.a[50:], ds.a[:3]], "time")),
        ((a - a.mean(axis=0)).T, (ds.a - ds.a.mean("time")).T),
        (
            a.cumsum(axis=0).max(axis="lon"),
            ds.a.cumsum("time").max("lon").assign_coords(time=ds.time),
        ),
        (a[mask] + a[mask], 2 * ds.a[mask]),
        (a[0].T @ w, ds.a[0].dot(ds.w)),
        (a.tosparse()[3:5].persist(), ds.a[3:5]),
        (a * w, ds.a * ds.w),
        (a[..., 0].T * w, ds.a[..., 0].T * ds.w),
        (a * a[0].T, ds.a * ds.a[0]),
        (tensordb.multiply(a, ds.w), ds.a * ds.w),
        (
            tensordb.average(a, axis=("lat", "lon"), weights=w),
            ds.a.weighted(ds.w).mean(("lat", "lon")),
        ),
    ):
        assert_labelled_like(tensor, expected)


def test_labels_outlast_long_chains_and_pickles(db, ds):
    x = db["a"][10:20]
    for _ in range(200):
        x = x * 1
    assert_labelled_like(pickle.loads(pickle.dumps(x)).sel(time="2005-01-12"), ds.a[11])


def test_a_value_keeps_its_labels_when_the_coordinate_changes(place):
    tensordb.xarray.store(ds := make(), place)
    before = place["w"] * 1
    place["lat"][...] += 1
    assert_labelled_like(before, ds.w)
    assert_labelled_like(place["w"], ds.w.assign_coords(lat=ds.lat + 1))
    with pytest.raises(ValueError, match="another group"):
        place["old"] = before


def test_operands_that_disagree_have_no_labels(db, ds):
    a = db["a"]
    tensordb.xarray.store(make("2005-01-02"), db, group="later")
    tensordb.xarray.store(ds, db, group="same")
    for x in a[1:] - a[:-1], a[2:] - 2 * a[1:-1] + a[:-2], a + db["later/a"], a + a[::-1]:
        assert list(x.coords) == list(x.persist().coords) == ["lat", "lon"]
        db["d"] = x
        assert db["d"].dims == (None, "lat", "lon")
    assert_labelled_like(a + db["same/a"], 2 * ds.a)
    assert_labelled_like(
        np.concatenate([a[:1], db["later/a"]])[::35, 0, 0] * 0, make(count=71).a[::35, 0, 0] * 0
    )


def test_a_name_in_two_places(db, ds):
    plane, w = db["a"][0], db["w"]
    for wrong in (
        lambda: plane + plane.T,
        lambda: db["a"] * w[None, None],
        lambda: np.histogram(plane, weights=plane.T),
        lambda: np.histogram(plane, [0, 0.5, 1], weights=plane.T),
    ):
        with pytest.raises(ValueError, match=r"the dimension 'l..' is axis"):
            wrong()
    with pytest.raises(ValueError, match=r"the dimension 'l..' is axis"):
        db["a"][1] = plane.T
    values = ds.a[0].values
    np.testing.assert_allclose(plane + plane.T.drop_labels(), values + values.T)
    np.testing.assert_allclose(np.einsum("ij,ij", plane, plane.T), (values * values.T).sum())
    np.testing.assert_allclose(w[:, None] * w[None], np.outer(ds.w, ds.w))


def test_a_data_array_is_assigned_by_name(db, ds):
    db["a"][1] = ds.a[0].transpose("lon", "lat")
    np.testing.assert_array_equal(db["a"][1], ds.a[0])
    with pytest.raises(ValueError, match="other labels along 'lat'"):
        db["a"][1] = ds.a[0, ::-1]


@pytest.mark.parametrize(
    "times",
    [
        xr.date_range("2005-01-01", periods=3, freq="7min", unit="ns"),
        xr.date_range("2005-02-29", periods=3, calendar="360_day"),
        pd.to_timedelta([0, 6, 12], "h"),
    ],
    ids=["numpy", "cftime", "lengths"],
)
def test_the_times_of_a_data_array_are_checked(db, times):
    given = xr.DataArray([1.0, 2, 3], {"time": times}, name="v")
    tensordb.xarray.store(given * 0, db)
    v = db["v"]
    v[...] = given
    v[[2, 0]] += given[[2, 0]]
    assert list(tensordb.add(given, v).coords["time"]) == list(db["time"])
    assert not tensordb.add(v, given[::-1]).coords
    for key, other in (..., given[::-1]), (slice(2), given[1:]), ([0, 1], given[1:]):
        with pytest.raises(ValueError, match="other labels along 'time'"):
            v[key] = other
        with pytest.raises(ValueError, match="other labels along 'time'"):
            v[key] += other
    assert v.tolist() == [2, 2, 6]


def test_lists_and_masks_heed_names_and_labels(db, ds):
    a = db["a"]
    a[[3, 1]] = db["w"]
    ds.a[[3, 1]] = ds.w
    tool("exec", db.path, "a[time.dt.day == 9] = a[time.dt.day == 9] * w; `g/lat` = lat[::-1]")
    ds.a[ds.time.dt.day == 9] *= ds.w
    np.testing.assert_array_equal(a[:, ds.lat > 0], ds.a[:, ds.lat > 0])
    np.testing.assert_array_equal(a, ds.a)
    for script in "a[[0, 1]] = `g/lat`", "a += `g/lat`", "b = sum(a[:, `g/lat` > 0])":
        with pytest.raises(Refused, match="other labels along 'lat'"):
            tool("exec", db.path, script)
    with pytest.raises(ValueError, match="mask has other labels along 'lat'"):
        a[:, ds.lat[::-1] > 0]


@pytest.mark.parametrize("cells", [[3, 0, 2], ["c", "a", "b"]])
def test_a_mask_keeps_the_name_of_an_axis_without_labels(db, cells):
    v = db.store("v", cells, dims=["t"])
    expected = xr.DataArray(cells, dims="t")
    expected = expected[expected != cells[1]]
    db["kept"] = v[v != cells[1]]
    assert (db["kept"].dims, db["kept"].tolist()) == (expected.dims, list(expected.values))


@pytest.mark.parametrize(("dtype", "wanted"), [("u1", -1), ("i1", 1000), ("i1", -1000)])
def test_the_nearest_label_to_a_number_beyond_their_dtype(db, dtype, wanted):
    labels = np.array([5, 1, 9], dtype)
    x = db.store("x", labels, dims=["x"])
    assert x.sel(x=wanted, method="nearest") == labels[abs(labels.astype(int) - wanted).argmin()]


@pytest.mark.parametrize("labels", [[3, 1, 2], [4, 2, 3, 1], [*range(5000, 0, -1), 9000, 0]])
def test_labels_that_only_end_lower_do_not_descend(db, labels):
    db.store("x", labels, dims=["x"])
    assert db["x"].sel(x=slice(2, None)).tolist() == [x for x in labels if x >= 2]
    assert db["x"].sel(x=2.5, method="ffill") == 2


def test_lengths_of_time_select(db):
    v = xr.DataArray([1.0, 2, 3], {"step": pd.to_timedelta([0, 6, 12], "h")}, name="v")
    tensordb.xarray.store(v, db)
    hour = pd.Timedelta(hours=1)
    for step in 6 * hour, "6h", datetime.timedelta(0), v.step[1], v.step.values, slice(hour, None):
        assert db["v"].sel(step=step).tolist() == v.sel(step=step).values.tolist()
    assert db["v"].sel(step=(7 * hour).to_numpy(), method="nearest", tolerance=hour) == 2
    with pytest.raises(KeyError):
        db["v"].sel(step="7.5 hours", method="nearest", tolerance="1 hour")
    assert (db["step"] > hour).tolist() == [False, True, True]


def test_a_stored_result_brings_its_coordinates(db, tmp_path):
    ds = make()
    ds["edges"] = ("time", "ends"), np.stack([ds.time, ds.time + np.timedelta64(1, "D")], 1)
    ds.time.attrs["bounds"] = "edges"
    tensordb.xarray.store(ds, db, group="all")
    db["some/a"] = db["all/a"].sel(time="2005-02", lat=[0, 10])
    with xr.open_dataset(db.path, engine=tensordb.xarray.Backend, group="some") as stored:
        expected = ds[["a", "edges"]].sel(time="2005-02", lat=[0, 10])
        xr.testing.assert_equal(stored.load(), expected)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("b = a[:3]", "another group"),
        ("b = a[::-1]", "another group"),
        ("a = a[:, ::-1]", "another group"),
        ("lat = lat[::-1]", "another group"),
        ("lat = arange(3)", "length 5 along 'lat'"),
        ("append(a, a[0])", "length 71 along 'time'"),
        ("append(time, 99)", "length 70 along 'time'"),
        ("resize(w, 9)", "length 9 along 'lat'"),
        ("b = zeros(3); b.dims = 'lon'", "length 3 along 'lon'"),
        ("`g/w` = w[::-1]; rename(`g/w`, 'v')", "other labels"),
        ("append(a, `flipped/a`); append(time, time + 70)", "other labels along 'lat'"),
        ("a[...] = `flipped/a`", "other labels along 'lat'"),
        ("`flipped/v` = w", "another group"),
        ("del `flipped/lat`", "would lie under 'lat'"),
    ],
)
def test_no_commit_mislabels(db, ds, script, cause):
    db["flipped/a"] = db["a"][:, ::-1]
    names = list(db)
    with pytest.raises(ValueError, match=cause):
        db.exec(script)
    assert list(db) == names
    assert_labelled_like(db["a"], ds.a)


def test_a_dataset_changes_as_a_whole(db, ds):
    db.exec("append(a, a[0]); append(time, time[-1] + (time[1] - time[0]))")
    db.update({name: db[name].isel(lat=slice(3, 0, -1)) for name in ("a", "w", "lat")})
    db.exec("a = a[60:]; time = time[60:]")
    grown = xr.concat([ds.a, ds.a[:1].assign_coords(time=make(count=71).time[-1:])], "time")
    assert_labelled_like(db["a"], grown[60:, 3:0:-1])
    db.exec("rename(w, 'g/w'); rename(a, 'g/a'); rename(lat, 'g/lat')")
    assert_labelled_like(db["g/w"], ds.w[3:0:-1])


MOVES = [
    "flip(a)", "sort(a, 0)", "sort(-a, 1) * -1", "topk(a, 6, 0)", "topk(a, 3, 1)",
    "tile(a, (2, 1))", "take(a, [5, 0, 1, 1, 2, 3], 0)", "take_along_axis(a, argsort(-a, 0), 0)",
    "diagonal(a)", "a[arange(6), 5 - arange(6)]", "a[argsort(-a[:, 0])]", "a[a > 102]",
    "a[0][a[0] > 2]", "reshape(a, (6, 2, 3))", "reshape(a.T, (6, 6))",
    "reshape(flatten(a.T), (6, 6))", "stack([a, a[::-1]])", "concatenate([a[3:], a[:3]])",
    "concatenate([a, a[::-1]], 1)", "where(a > 300, a, a[::-1])", "max(a, 0, keepdims=True)",
    "maximum(a[1:], a[:-1])", "broadcast_to(a[:1], (6, 6))", "unique(a[::-1, 0])", "roll(a, 2, 0)",
    "roll(a, 7)", "repeat(a, 2, 1)", "repeat(a, [0, 2, 1, 1, 2, 0], 0)", "delete(a, [1, 4], 0)",
    "pad(a[1:], ((1, 0), (0, 0)), 'edge')", "pad(a, 2, 'wrap')", "sliding_window_view(a, 2, 0)",
]  # fmt: skip


@pytest.mark.parametrize("layout", ["todense", "tosparse"])
def test_a_cell_that_moves_has_its_own_labels_or_none(db, layout):
    db.exec("y = arange(6); y.dims = 'y'; x = arange(6); x.dims = 'x'")
    db["a"] = db.query(f"{layout}(100 * y[:, None] + x[None])")
    for move in MOVES:
        moved = db.query(move)
        cells = np.asarray(moved)
        for dim, own in ("y", cells // 100), ("x", cells % 100):
            if dim in moved.coords:
                assert (
                    np.moveaxis(own, moved.dims.index(dim), -1) == np.asarray(moved.coords[dim])
                ).all(), move
