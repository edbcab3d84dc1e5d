"""Lengths of time in different units, and times that float64 would round."""

import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import tensordb
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAT = np.iinfo(np.int64).min
DAY, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
D = np.array([1, 2, "NaT", 0, -3, 5], "m8[D]")
H = np.array([24, 7, 5, "NaT", -80, 8], "m8[h]")
COMPARISONS = np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal


def put(db, name, values, units):
    values = np.asarray(values)
    counts = values.view(np.int64) if values.dtype.kind in "mM" else values
    return db.store(name, counts, dims=["x"], attrs={"units": units})


def lengths(db, value):
    """As whoever stores it would find it."""
    stored = db.store("result", value)
    unit, cells = {"days": DAY, "hours": HOUR}[stored.attrs["units"]], np.asarray(stored)
    del db["result"]
    return cells * unit if cells.dtype == np.int64 else np.rint(cells * (unit / HOUR)) * HOUR


@pytest.fixture(params=["i8", "f8", "f4"])
def pairs(db, request):
    d = put(db, "d", D if request.param == "i8" else (D / DAY).astype(request.param), "days")
    h = put(db, "h", H, "hours")
    return [(d, h, D, H), (h, d, H, D)]


def test_lengths_are_compared_and_divided_as_lengths(pairs):
    for a, b, x, y in pairs:
        for meet in *COMPARISONS, np.divide:
            assert_array_equal(meet(a, b), meet(x, y), meet.__name__)
        assert_array_equal((a // b)[[0, 1, 4, 5]], (x // y)[[0, 1, 4, 5]])
        assert_array_equal(np.isin(a, b), np.isin(x, y))
        assert_array_equal(np.searchsorted(np.sort(a), b), np.searchsorted(np.sort(x), y))
        assert_array_equal(np.isclose(a, b), x == y)


@pytest.mark.parametrize("missing", [False, True])
def test_differences_of_dates_are_lengths(db, missing):
    days = np.array([3, 4, "NaT" if missing else 6, 7, 7, 20], "m8[D]")
    t, h = put(db, "t", days, "days since 2000-01-01"), put(db, "h", H, "hours")
    later = put(db, "later", days + 30 * HOUR, "hours since 2000-01-01")
    for elapsed, expected in (
        (t - t[0], days - days[0]),
        (later - t, days + 30 * HOUR - days),
        (t - later, days - (days + 30 * HOUR)),
        (np.diff(t, prepend=t[:1]), np.diff(days, prepend=days[:1])),
        (abs(t[0] - t)[::-1], abs(days[0] - days)[::-1]),
        ((t - t[0])[:2].mean(), 12 * HOUR),
    ):
        for meet in *COMPARISONS, np.divide:
            assert_allclose(meet(elapsed, h), meet(expected, H), err_msg=meet.__name__)
        assert_array_equal(lengths(db, h + elapsed), H + expected)
        assert_array_equal(lengths(db, elapsed), expected)
        assert_array_equal(elapsed > 36 * HOUR, expected > 36 * HOUR)
    assert_array_equal((later + (t - t[0]))[:2], (days + 30 * HOUR + days - days[0])[:2] / HOUR)
    assert_array_equal(((t - t[0]) * h)[:2], ((days - days[0]) / DAY * (H / HOUR))[:2])
    assert_array_equal((db.call("drop_attrs", t - t[0]) < h)[:2], [0 < 24, 1 < 7])
    rising = [0, 1, 5]
    assert_allclose(
        np.gradient(h[rising], t[rising]), np.gradient(H[rising] / HOUR, days[rising] / DAY)
    )


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_moved_chosen_and_rounded_times_keep_their_units(db, dtype):
    x, y, gap = np.array([0, 48, 72], "m8[h]"), np.array([2, 4, 1], "m8[D]"), D[[1, 1, 4]]
    start = put(db, "start", (x / HOUR).astype(dtype), "hours since 2000-01-01")
    end = put(db, "end", (y / DAY).astype(dtype), "days since 2000-01-01")
    d = put(db, "d", (gap / DAY).astype(dtype), "days")
    h = put(db, "h", x, "hours")
    mask = np.array([True, False, True])
    for meet in (
        lambda start, end, d, h, zero: end - (start + d),
        lambda start, end, d, h, zero: (d + start) - end,
        lambda start, end, d, h, zero: (end - d) - start,
        lambda start, end, d, h, zero: (end - h) - start,
        lambda start, end, d, h, zero: np.maximum(start, end) - end,
        lambda start, end, d, h, zero: np.where(mask, end, start) - start,
        lambda start, end, d, h, zero: np.maximum(d, zero) + h,
        lambda start, end, d, h, zero: np.clip(end - start, zero, None) + h,
        lambda start, end, d, h, zero: np.where(mask, zero, d) + h,
    ):
        assert_array_equal(lengths(db, meet(start, end, d, h, 0)), meet(x, y, gap, x, 0 * DAY))
    for rounded in np.floor, np.ceil, np.rint, np.round, lambda a: np.round(a, 1):
        assert_array_equal(rounded(d) > h, gap > x)
        assert_array_equal(rounded(end) > start, y > x)


def test_sums_and_choices_of_lengths_are_lengths(db, pairs):
    for a, b, x, y in pairs:
        for meet in (
            np.add,
            np.subtract,
            np.minimum,
            np.maximum,
            np.remainder,
            lambda a, b: a + a - b,
            lambda a, b: np.diff(a) + b[1:],
            lambda a, b: np.where(np.arange(6) % 2, a, b),
            lambda a, b: np.clip(a, b[4], b[0]),
            lambda a, b: np.concatenate([a, b]),
            lambda a, b: a[:1].mean() + b,
            lambda a, b: abs(a) + -b,
            lambda a, b: a[:2].sum() + b[:2].cumsum(),
        ):
            assert_array_equal(lengths(db, meet(a, b)), meet(x, y))
    assert_array_equal(db["d"] + db["h"], (D + H) / DAY)


def test_other_arithmetic_of_lengths_is_refused(db):
    d, h = put(db, "d", [1, 2], "days"), put(db, "h", [3, 4], "hours")
    with pytest.raises(tensordb.DTypeError, match=r"lengths of time in different.*drop_attrs"):
        d * h
    assert (d.drop_attrs() * h).tolist() == [3, 8]
    months, years = put(db, "m", [1, 2], "months"), put(db, "y", [1, 2], "years")
    for other in d, years:
        with pytest.raises(tensordb.InvalidError, match="vary in length"):
            np.less(months, other)
        with pytest.raises(tensordb.InvalidError, match="vary in length"):
            np.concatenate([months, other])
    assert (months + put(db, "n", [5, 5], "Month")).tolist() == [6, 7]
    assert (d * put(db, "speed", [2, 3], "km")).tolist() == [2, 6]


def test_float_lengths_keep_their_small_and_infinite_values(db):
    s, ms = put(db, "s", [1e-9, np.inf, 7], "s"), put(db, "ms", [0, 5, 7000], "ms")
    assert (s > ms).tolist() == [True, True, False]
    assert_allclose(ms + s, [1e-6, np.inf, 14000], rtol=1e-15)
    minutes = np.arange(500)
    db.store("minutes", minutes, attrs={"units": "minutes"})
    db.store("hours", minutes / 60, attrs={"units": "hours"})
    assert db.query("all(minutes == hours) and all(hours == minutes)")


def test_written_lengths_are_converted(db):
    d, h = put(db, "d", [1, 2], "days"), put(db, "h", [5, 7], "hours")
    f = put(db, "f", np.float32([0, 0]), "days")
    put(db, "t", [0, 0], "hours since 2000-01-01")
    f[...] = h
    assert_array_equal(f, np.float32([5 / 24, 7 / 24]))
    with pytest.raises(tensordb.RangeError, match="cannot be held exactly"):
        d[...] = h
    assert db.query("index_add(t, [1, 1], d)").tolist() == [0, 72]
    db.exec("h += d; add.at(h, [0, 0], d); add.at(t, [1, 0], d)")
    assert (db["h"].tolist(), db["t"].tolist()) == ([101, 55], [48, 24])
    db.exec("h[:] = d; append(h, d[::-1].drop_labels())")
    assert db["h"].tolist() == [24, 48, 48, 24]


@pytest.mark.parametrize("units", ["hours", "ns"])
def test_statistics_of_lengths_are_lengths(db, units):
    scale = {"hours": 1, "ns": 3600 * 10**9}[units]
    h, day = put(db, "h", np.array([12, 60]) * scale, units), put(db, "d", [1], "days")[0]
    for op, days in {"sum": 3, "mean": 1.5, "std": 1, "median": 1.5}.items():
        for cells in h, h.coarsen(x=2), h.rolling(x=2):
            assert (getattr(cells, op)() / day).flatten()[-1].item() == days, op


def test_lengths_weigh_lengths_and_outlast_persist(db):
    h, d = put(db, "h", [12, 60], "hours"), put(db, "d", [1, 3], "days")
    assert (np.average(h, weights=d) / d[0]).item() == 2
    assert_allclose(np.cov(h, aweights=d), np.cov([12, 60], aweights=[1, 3]))
    with db.read() as tx:
        assert (tx["h"].max().persist() / tx["d"]).tolist() == [2.5, 2.5 / 3]


def test_a_cell_of_lengths_keeps_its_units(db):
    d, h = put(db, "d", [1, 2], "days"), put(db, "h", [NAT, 36], "hours")
    assert (d > h[1]).tolist() == (d > h[1:][0]).tolist() == [False, True]
    assert np.isnan(h[0])


@pytest.mark.parametrize("suffix", ["nc", "h5", "zarr"])
def test_an_exported_sum_is_not_masked_by_the_range_of_its_terms(db, tmp_path, suffix):
    a = db.store("a", [5.0, 20], dims=["x"], attrs={"units": "s", "valid_range": [0, 25]})
    db.export(tmp_path / f"sum.{suffix}", {"sum": a + a, "part": a[:]})
    db.import_file(tmp_path / f"sum.{suffix}")
    assert db["sum"].tolist() == [10, 40] and "valid_range" not in db["sum"].attrs
    assert list(db["part"].attrs["valid_range"]) == [0, 25]


def test_drop_attrs_gives_plain_numbers_even_of_nat(db):
    x, y = np.array([3, NAT, 8]), np.array([NAT, 2, 1])
    a, b = put(db, "a", x, "days since 2000-01-01"), put(db, "b", y, "hours since 1990-01-01")
    a, b = a.drop_attrs(), b.drop_attrs()
    for meet in *COMPARISONS, np.add, np.subtract, np.multiply, np.maximum:
        assert_array_equal(meet(a, b), meet(x, y), meet.__name__, strict=True)
    assert (a.max().item(), np.sort(a).tolist(), a[1].item()) == (8, [NAT, 3, 8], NAT)
    assert db.query("drop_attrs(a[0]) - drop_attrs(b[1])").item() == 1


# ---- Nanoseconds ----

# Neighbours that float64 cannot tell apart, and others that are centuries away.
NOW = 1_700_000_000 * 10**9
NEAR = [NOW + n if n else NAT for n in (5, 1, 0, 9, 2, 2, 14, 0, 0, 0, 3, 101)]
FAR = [NOW + 1, -5 * NOW + 7, NOW + 4, 5 * NOW + 2, NAT, 3, NOW + 2, -1]
NANOSECONDS = "nanoseconds since 1970-01-01"


def assert_times(value, expected):
    assert_array_equal(value, np.asarray(expected).view(np.int64), strict=True)
    assert_array_equal(np.isnan(value), np.asarray(expected).view(np.int64) == NAT)


@pytest.fixture(params=["dense", "sparse"])
def times(db, request):
    def make(counts):
        t = put(db, "t", counts, NANOSECONDS)
        return t.tosparse(NAT) if request.param == "sparse" else t

    return make


@pytest.mark.parametrize("counts", [NEAR, NEAR[3:7]], ids=["with NaT", "without"])
def test_gaps_among_nanoseconds_are_nat(times, counts):
    t, dates = times(counts), xr.DataArray(np.array(counts).view("M8[ns]"), dims="x")
    for by in 1, -2, 0, 99:
        assert_times(t.shift(x=by), dates.shift(x=by))
    assert_times(t.shift(x=1, fill_value=np.nan), dates.shift(x=1))
    assert_array_equal(t - t.shift(x=1), (dates - dates.shift(x=1)) / np.timedelta64(1, "ns"))
    keep = np.arange(len(counts)) % 3 > 0
    assert_times(np.where(keep, t, np.nan), dates.where(keep))
    assert_times(np.where(~keep, np.nan, t), dates.where(keep))


def test_an_empty_period_leaves_nanoseconds_exact(db):
    days, dates = np.array([0, 0, 2]), np.array([NOW + 1, NOW + 2, NOW + 3]).view("M8[ns]")
    put(db, "x", days, "days since 2000-01-01")
    expected = pd.Series(dates, pd.to_datetime(days, unit="D")).resample("D").max()
    assert_times(put(db, "t", dates, NANOSECONDS).resample(x="D").max(), expected)


def between(cells, q):
    place, cells = (len(cells) - 1) * Fraction(q), [*sorted(cells), 0]
    return cells[int(place)] + (cells[int(place) + 1] - cells[int(place)]) * (place % 1)


def windows(counts, length, least, skips):
    """The cells of each, or None where it has no result."""
    for end in range(1, len(counts) + 1):
        cells = counts[max(end - length, 0) : end]
        known = [cell for cell in cells if cell != NAT]
        yield known if len(known) >= least and (skips or known == cells) else None


@pytest.mark.parametrize("counts", [NEAR, FAR], ids=["near", "far"])
@pytest.mark.parametrize("nan", ["", "nan"])
@pytest.mark.parametrize(("length", "least"), [(3, 3), (3, 1), (4, 2)])
def test_windows_of_nanoseconds(times, counts, nan, length, least):
    rolled = times(counts).rolling(x=length, min_periods=least)
    cells = list(windows(counts, length, least, nan))
    for op, arguments, exact in [
        ("min", {}, min),
        ("max", {}, max),
        ("mean", {}, lambda w: Fraction(sum(w), len(w))),
        ("median", {}, lambda w: between(w, 0.5)),
        ("percentile", {"q": 25}, lambda w: between(w, 0.25)),
        ("quantile", {"q": 0.5, "method": "lower"}, statistics.median_low),
    ]:
        result = getattr(rolled, nan + op)(**arguments)
        assert (result.dtype, result.dims) == (np.int64, ("x",))
        assert np.isnan(result).tolist() == [not w for w in cells], op
        for got, w in zip(result.tolist(), cells, strict=True):
            # A step from one cell towards the next is a float.
            slack = (max(w) - min(w)) / 2**50 if w and op in ("median", "percentile") else 0
            assert not w or abs(got - exact(w)) <= 0.5 + slack, op
    if counts is NEAR:
        small = xr.DataArray([np.nan if n == NAT else n - NOW for n in counts], dims="x")
        expected = small.rolling(x=length, min_periods=least).std().where([bool(w) for w in cells])
        assert_allclose(getattr(rolled, nan + "std")(), expected, atol=1e-12)


def test_positions_spreads_and_slopes_of_nanoseconds(db, times):
    steps = np.array([1, 4, 6, 13, 15, 16])
    t, y = times(NOW + steps), db.store("y", steps**2.0, dims=["x"])
    assert_array_equal(t.rolling(x=3).argmax(), [np.nan, np.nan, 2, 2, 2, 2])
    assert_times(t.rolling(x=3).quantile([0, 1])[:, 2:], NOW + np.stack([steps[:-2], steps[2:]]))
    assert_allclose(t.std(), steps.std())
    assert_allclose(np.gradient(t), np.gradient(steps))
    assert_allclose(np.gradient(y, t), np.gradient(steps**2.0, steps))
    with pytest.raises(tensordb.InvalidError, match="would round these times"):
        t.rolling(x=3).quantile(0.3, method="hazen")
