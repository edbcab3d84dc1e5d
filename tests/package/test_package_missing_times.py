"""NaT among int64 dates and lengths of time, against NumPy, SciPy, pandas and xarray."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import tensordb
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from tensordb.xarray import store

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAT = np.iinfo(np.int64).min
STEPS = np.array([5, NAT, 2, 9, NAT, NAT, 2, 7])
OTHER_STEPS = np.array([1, NAT, 3, NAT, 4, 6, 2, 8])
GROUPS = np.array([0, 0, 0, 1, 2, 2, 1, 1])


def as_floats(counts):
    return np.where(counts == NAT, np.nan, counts)


def as_dates(value):
    cells = np.asarray(value)
    assert cells.dtype == np.int64
    return cells.view("M8[ns]")


def assert_same_dates(value, expected):
    assert_array_equal(
        as_dates(value).view(np.int64), np.asarray(expected, "M8[ns]").view(np.int64)
    )
    assert_array_equal(np.isnan(value), np.isnat(np.asarray(expected, "M8[ns]")))


# Neighbours that float64 cannot tell apart.
T, U = (
    np.where(s == NAT, NAT, s + 1_700_000_000 * 10**9).view("M8[ns]") for s in (STEPS, OTHER_STEPS)
)


@pytest.fixture(params=["dense", "sparse"])
def query(db, request):
    """Of a store with the dates t and u, the small ones d, and the lengths of time h."""
    for name, counts, units in [
        ("t", T.view(np.int64), "nanoseconds since 1970-01-01"),
        ("u", U.view(np.int64), "nanoseconds since 1970-01-01"),
        ("d", STEPS, "days since 2000-01-01"),
        ("h", STEPS, "hours"),
    ]:
        db.store(name, counts, dims=["x"], attrs={"units": units})
        if request.param == "sparse":
            db[name] = db.query(f"tosparse({name}, {NAT if name in 'td' else 0})")
    db.store("g", GROUPS, dims=["x"])
    return db.query


STATISTICS = "sum prod mean var std median".split()


def with_nan_forms(names):
    return names + [f"nan{name}" for name in names]


@pytest.mark.parametrize("name", ["d", "h"])
def test_reductions_are_those_of_floats(query, name):
    floats = as_floats(STEPS)
    for op in with_nan_forms([*STATISTICS, "cumsum"]):
        assert_allclose(query(f"{op}({name})"), getattr(np, op)(floats), err_msg=op)
    for op in with_nan_forms(STATISTICS):
        expected = [getattr(np, op)(floats[g == GROUPS]) for g in range(3)]
        assert_allclose(query(f"groupby({name}, g).{op}()"), expected, err_msg=op)
        expected = getattr(np, op)(floats.reshape(4, 2), axis=1)
        assert_allclose(query(f"coarsen({name}, x=2).{op}()"), expected, err_msg=op)
    assert_allclose(query(f"nanquantile({name}, [0.1, 0.6])"), np.nanquantile(floats, [0.1, 0.6]))
    known = ~np.isnan(floats)
    assert_allclose(
        query(f"nanaverage({name}, weights=g)"), np.average(floats[known], weights=GROUPS[known])
    )
    assert np.isnan(query(f"average({name}, weights=g + 1)").item())
    assert query(f"count({name})").item() == known.sum()
    assert query(f"groupby({name}, g).count()").tolist() == np.bincount(GROUPS, known).tolist()
    assert_array_equal(
        query(f"histogram({name}, 3, (0, 9))[0]"), np.histogram(floats, 3, (0, 9))[0]
    )


def test_a_mean_is_still_a_date(query):
    dates = np.datetime64("2000-01-01") + STEPS.view("m8[D]")
    assert query("nanmean(d).dt.day").item() == pd.Series(dates).mean().day


def test_extremes_are_exact(query):
    for op in with_nan_forms(["min", "max"]):
        assert_same_dates(query(f"{op}(t)"), getattr(np, op)(T))
        expected = [getattr(np, op)(T[g == GROUPS]) for g in range(3)]
        assert_same_dates(query(f"groupby(t, g).{op}()"), expected)
    for op in with_nan_forms(["argmin", "argmax"]):
        assert query(f"{op}(t)").item() == getattr(np, op)(as_floats(STEPS)), op
    for op in "nanargmin", "nanargmax":
        with pytest.raises(tensordb.Error, match="all values are"):
            query(f"groupby(t, g).{op}()").tolist()
    known = np.sort(T[~np.isnat(T)])
    assert_same_dates(query("nanquantile(t, [0, 0.5, 1], method='lower')"), known[::2])
    assert_same_dates(query("quantile(t, 0.5, method='lower')"), np.datetime64("NaT", "ns"))


def test_windows_are_xarray_s(query):
    windows = xr.DataArray(as_floats(STEPS), dims="x").rolling(x=3, min_periods=2)
    for op in "sum mean std min max median".split():
        assert_allclose(query(f"rolling(d, x=3, min_periods=2).nan{op}()"), getattr(windows, op)())
    assert_array_equal(query("rolling(d, x=3, min_periods=2).count()"), windows.count())
    assert_array_equal(query("rolling(d, x=2).max()"), pd.Series(as_floats(STEPS)).rolling(2).max())


def test_nat_sorts_last(query):
    floats = as_floats(STEPS)
    assert_same_dates(query("sort(t)"), np.sort(T))
    assert_same_dates(query("sort(t, descending=True)"), pd.Series(T).sort_values(ascending=False))
    assert_array_equal(query("argsort(t)"), np.argsort(T, stable=True))
    assert_same_dates(query("topk(t, 4)"), np.sort(T)[::-1][:4])
    assert_same_dates(query("topk(t, 2, largest=False)"), np.sort(T)[:2])
    assert_same_dates(query("unique(t)"), np.unique(T))
    assert_array_equal(
        query("unique(t, return_inverse=True)[1]"), np.unique(T, return_inverse=True)[1]
    )
    assert_array_equal(query("searchsorted(sort(t), u)"), np.searchsorted(np.sort(T), U))
    assert_array_equal(query("isin(t, u)"), np.isin(T, U))
    for policy in "omit", "propagate":
        assert_array_equal(
            query(f"rankdata(t, nan_policy='{policy}')"),
            scipy.stats.rankdata(floats, nan_policy=policy),
        )


@pytest.mark.parametrize("labels", ["t", "d"])
def test_nat_is_in_no_group(query, labels):
    assert_array_equal(query(f"groupby(g, {labels}).sum()"), pd.Series(GROUPS).groupby(T).sum())


def test_tests_and_comparisons(query):
    for op in "isnan", "isfinite", "isinf":
        assert_array_equal(query(f"{op}(t)"), getattr(np, op)(T), op)
    for op in "equal not_equal less less_equal greater greater_equal".split():
        meet = getattr(np, op)
        assert_array_equal(query(f"{op}(t, u)"), meet(T, U), op)
        assert_array_equal(query(f"{op}(t, t)"), meet(T, T), op)
        assert_array_equal(query(f"{op}(d, 5)"), meet(as_floats(STEPS), 5), op)
        assert_array_equal(query(f"{op}(5.5, d)"), meet(5.5, as_floats(STEPS)), op)


def test_arithmetic_keeps_what_is_missing(query):
    tick, floats = np.timedelta64(1, "ns"), as_floats(STEPS)
    for text, expected in {
        "t - u": (T - U) / tick,
        "diff(t)": np.diff(T) / tick,
        "diff(t, 2)": np.diff(T, 2) / tick,
        "nanmean(t - u)": np.nanmean((T - U) / tick),
        "d - shift(d, x=1)": pd.Series(floats).diff(),
        "gradient(d)": np.gradient(floats),
        "float32(d)": floats,
        "h * 2": floats * 2,
        "h // 2": floats // 2,
        "h / 2": floats / 2,
        "-h": -floats,
        "round(h, -1)": np.round(floats, -1),
        "where(g > 0, d, nan)": np.where(GROUPS > 0, floats, np.nan),
    }.items():
        assert_array_equal(query(text), expected, text)
    for text, expected in {
        "t + 1": T + tick,
        "t - 1": T - tick,
        "minimum(t, u)": np.minimum(T, U),
        "maximum(t, u)": np.maximum(T, U),
        "clip(t, u[2], u[5])": np.minimum(np.maximum(T, U[2]), U[5]),
        "where(g > 0, t, u)": np.where(GROUPS > 0, T, U),
        "concatenate([t, u])": np.concatenate([T, U]),
        "ffill(t)": pd.Series(T).ffill(),
        "bfill(t, limit=1)": pd.Series(T).bfill(limit=1),
    }.items():
        assert_same_dates(query(text), expected)
    assert_array_equal(query("int64(float64(d))"), STEPS)


def test_lengths_of_time_move_dates_in_other_units(query):
    hours, day = STEPS.view("m8[h]"), np.timedelta64(1, "D")
    assert_same_dates(query("u + h"), U + hours)
    assert_same_dates(query("h + u"), U + hours)
    assert_same_dates(query("u[0] - h"), U[0] - hours)
    assert query("u[0] + h[0]").item() == (U[0] + hours[0]).view(np.int64)
    assert_allclose(query("d[::-1] - h"), (STEPS.view("m8[D]")[::-1] - hours) / day)


def test_writes_keep_what_is_missing(db, query):
    with db.write() as tx:
        tx.exec("t += 1; add.at(h, [0, 1], 1); later = u + 1; gap = u - u[0]")
        tx.exec("f = zeros(8); f[...] = d")
    assert_same_dates(db["t"], T + np.timedelta64(1, "ns"))
    assert_same_dates(db["later"], U + np.timedelta64(1, "ns"))
    hours = STEPS.view("m8[h]").copy()
    np.add.at(hours, [0, 1], np.timedelta64(1, "h"))
    assert_array_equal(db["h"], hours.view(np.int64))
    assert_array_equal(db["gap"], (U - U[0]) / np.timedelta64(1, "ns"))
    assert_array_equal(db["f"], as_floats(STEPS))


def test_stored_times_keep_their_units(db):
    days, hours = {"units": "days since 2000-01-01"}, {"units": "hours since 1990-01-01"}
    hours["calendar"] = "noleap"
    db.store("a", STEPS, attrs=days | {"note": "first"})
    db.store("b", OTHER_STEPS, attrs=hours)
    with db.write() as tx:
        tx.exec("part = a[1:]; plain = b[:1] * 2; a, b = (b, a)")
    assert db.query("nanmean(part)").item() == np.nanmean(as_floats(STEPS[1:]))
    found = [dict(db[name].attrs) for name in ("part", "plain", "a", "b")]
    assert found == [days, {}, hours | {"note": "first"}, days]


def test_a_dataset_s_missing_dates_equal_themselves(tmp_path):
    path = tmp_path / "x.tdb"
    for day in 0, 1:
        part = xr.Dataset({"v": (("day", "x"), [GROUPS])}, {"day": [day], "seen": ("x", T)})
        store(part, path, append_dim="day")
    with xr.open_dataset(path, engine="tensordb") as stored:
        assert_array_equal(stored.seen, T)


def test_other_integers_have_no_missing_value(db):
    db.store("n", STEPS, attrs={"units": "m"})
    assert db.query("count(n)").item() == STEPS.size
    assert_array_equal(db.query("sort(n) + 1"), np.sort(STEPS) + 1)
