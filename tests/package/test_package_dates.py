"""CF times against cftime and pandas, and the dtypes of attributes."""

import cftime
import numpy as np
import pandas as pd
import pytest
import tensordb

CALENDARS = "standard Gregorian proleptic_gregorian julian noleap 365_day all_leap 360_day".split()
FIELDS = {name: name for name in "year month day hour minute second".split()} | {
    "dayofyear": "dayofyr",
    "dayofweek": "dayofwk",
}
pytestmark = pytest.mark.filterwarnings("ignore::cftime.CFWarning")


def times(place, values, units, calendar=None):
    place["t"] = values
    place["t"].attrs.update({"units": units} | ({"calendar": calendar} if calendar else {}))
    return place["t"]


def fields(t):
    return [np.asarray(getattr(t.dt, name)).tolist() for name in FIELDS]


def expected_fields(dates):
    return [[getattr(date, name) for date in dates] for name in FIELDS.values()]


@pytest.mark.parametrize("calendar", CALENDARS)
def test_fields_are_cftime_s(db, calendar):
    random = np.random.default_rng(0)
    with db.write() as tx:
        for units, values in [
            ("days since 1582-01-01", np.arange(-3, 1200, dtype=np.int16)),
            ("days since 1-1-1 0:0:0.0", random.integers(-2000, 900_000, 600)),
            ("days since 1850-01-01", 60_000 + np.arange(200) / 24),
            ("days since 0001-01-01", 730_000 + np.arange(200) / 24),
            ("hours since 1900-02-28 06:30", random.uniform(-1e6, 1e6, 200).astype(np.float32)),
            ("seconds since 2000-02-28 23:00:00 -03:30", random.integers(0, 2**32, 200, np.uint32)),
        ]:
            dates = cftime.num2date(values, units, calendar.lower())
            assert fields(times(tx, values, units, calendar)) == expected_fields(dates), units


def test_nanoseconds_are_exact_and_missing_times_have_no_fields(db):
    dates = pd.to_datetime(
        ["2001-12-31T23:59:59.999999999", "1677-09-22", "NaT", "2262-04-11"], format="ISO8601"
    )
    t = times(db, dates.values.view("i8"), "nanoseconds since 1970-01-01", "proleptic_gregorian")
    for name in [*FIELDS, "quarter", "days_in_month"]:
        np.testing.assert_array_equal(getattr(t.dt, name), getattr(dates, name))
    assert t[:2].dt.year.dtype == np.int64


@pytest.mark.parametrize(
    ("units", "date"),
    [
        ("days since 20240601", "2024-06-02"),
        ("seconds since 2024-06-01T123000", "2024-06-01T12:30:01"),
        ("s since 20240601T1230Z", "2024-06-01T12:30:01"),
        ("Hours Since 2024-6-1 0:0:0.0 utc", "2024-06-01T01"),
        ("  MINUTES  since 2024-06-01_12:30:00+05:30 ", "2024-06-01T07:01"),
        ("min since 2024-06-01 12:30:00 -600", "2024-06-01T18:31"),
        ("seconds since 1970-1-1 0:00:00 0:00", "1970-01-01T00:00:01"),
        ("day since 2024-06", "2024-06-02"),
        ("d since 2024/06/01", "2024-06-02"),
        ("weeks since 2024", "2024-01-08"),
        ("msec since 2024-06-01 23:59:59.999", "2024-06-02"),
    ],
)
def test_reference_dates_as_people_write_them(db, units, date):
    want = pd.Timestamp(date)
    assert fields(times(db, [1], units)) == [[getattr(want, name)] for name in FIELDS]


@pytest.mark.parametrize(
    "units",
    [
        "days since 240601",
        "days since 2024060",
        "days since 01-06-2024",
        "days since 6/1/24",
        "days since 2024-06-01T123",
        "days since 2024-06-01 12:30 CET",
        "days since 2024-06-01 12:30 3",
        "days since 2024-06-01 -6:00",
        "days since 2024-06-01 12:30:00 pm",
        "days since 2023-02-29",
        "days since 1582-10-10",
        "days since 0000-01-01",
        "days since 2024-13-01",
        "days since launch",
        "days since",
        "months since 1960-01-01",
        "years since 1960-01-01",
    ],
)
def test_unclear_units_are_refused(db, units):
    with pytest.raises(tensordb.InvalidError, match=f"in the units '{units}'"):
        times(db, [1], units).dt.year  # noqa: B018


def test_what_holds_no_dates_says_so(db):
    with pytest.raises(tensordb.DTypeError, match="'K' are not of time"):
        times(db, [1], "K").dt.year  # noqa: B018
    with pytest.raises(tensordb.DTypeError, match="lengths of time"):
        times(db, [1], "days").dt.year  # noqa: B018
    with pytest.raises(tensordb.DTypeError, match="computed"):
        (times(db, [1], "days since 2000-1-1") * 2).dt.year  # noqa: B018
    with pytest.raises(AttributeError, match="did you mean 'month'"):
        db["t"].dt.mont  # noqa: B018
    with pytest.raises(tensordb.InvalidError, match="calendar 'lunar'"):
        times(db, [1], "days since 2000-1-1", "lunar").dt.year  # noqa: B018


def test_months_are_thirty_days_in_the_calendar_that_has_such(db):
    dates = cftime.num2date([0.5, 13], "months since 1960-01-01", "360_day")
    t = times(db, [0.5, 13], "months since 1960-01-01", "360_day")
    assert fields(t) == expected_fields(dates)


def test_bounds_have_the_units_of_their_coordinate(db):
    with db.write() as tx:
        attrs = {"units": "days since 2000-01-01", "calendar": "360_day", "bounds": "edges"}
        tx.store("g/time", np.array([15, 45]), dims=["time"], attrs=attrs)
        tx.store("g/edges", np.array([[0, 30], [30, 60]]), dims=["time", "two"])
    assert np.asarray(db.query("`g/edges`[:, 1].dt.month")).tolist() == [2, 3]


def test_a_selection_by_a_mask_still_holds_dates(db):
    t = times(db, [[0, 400], [800, 1]], "days since 2001-01-01")
    assert np.asarray(tensordb.time_field(t[t > "2001"], "year")).tolist() == [2002, 2003]


def test_attributes_keep_their_dtypes(db):
    db["a"] = [1]
    given = {
        "scale": np.float32(0.1),
        "flags": np.array([1, -2], np.int8),
        "big": np.uint64(2**64 - 1),
        "nan": np.array([np.nan], np.float32),
        "plain": [1, 2.5],
    }
    db["a"].attrs.update(given)
    db["b"] = [2]
    db["b"].attrs.update(db["a"].attrs)
    for key, value in given.items():
        np.testing.assert_array_equal(db["b"].attrs[key], value, strict=True)
    assert db["b"].attrs["flags"] == [1, -2]
    db["b"].attrs["scale"] = 0.1
    assert type(db["b"].attrs["scale"]) is float
    db.verify()


@pytest.mark.parametrize(
    ("units", "dtype", "step"),
    [
        ("days", "f4", 0.25),
        ("days", "f8", 1 / 24),
        ("hours", "i2", 1),
        ("nanoseconds", "i8", 36e11),
    ],
)
def test_a_date_is_as_long_as_its_last_field(db, units, dtype, step):
    values = (np.arange(-30, 800) * step).astype(dtype)
    t = times(db, values, f"{units} since 2005-05-31")
    dates = pd.Timestamp("2005-05-31") + pd.to_timedelta(values.astype("f8"), units).round("s")
    for text in ("2005", "2005-06", "2005-06-03", "2005-06-03T12", "2005-06-03 12:30", "1990"):
        period = pd.Period(text)
        before, after = dates < period.start_time, dates > period.end_time
        for got, want in [
            (t < text, before),
            (t <= text, ~after),
            (t > text, after),
            (t >= text, ~before),
            (t == text, ~before & ~after),
            (t != text, before | after),
            (db.query(f"'{text}' > t"), before),
        ]:
            np.testing.assert_array_equal(got, want)
    for moment in (dates[40], dates[40].to_pydatetime(), dates[40].to_datetime64()):
        np.testing.assert_array_equal(t >= moment, dates >= moment)
        np.testing.assert_array_equal(np.less(t, moment), dates < moment)


@pytest.mark.parametrize("missing", [np.nan, np.iinfo("i8").min])
def test_a_missing_date_is_in_no_period_and_no_season(db, missing):
    t = times(db, np.array([missing, 59, 60, 330]), "days since 2001-01-01", "360_day")
    assert np.asarray(t < "2001-03").tolist() == [False, True, False, False]
    assert np.asarray(t == "2001-02-30").tolist() == [False, True, False, False]
    assert np.asarray(t[1:].dt.season).tolist() == ["DJF", "MAM", "DJF"]
    assert np.asarray(np.isnan(t.dt.season)).tolist() == [True, False, False, False]
    with pytest.raises(tensordb.InvalidError, match="360_day calendar has no date '2001-01-31'"):
        t.__ge__("2001-01-31")
    assert (t[1:] + 1 == "2001") is False


def test_dates_in_other_units_are_converted_where_they_meet(db):
    days, hours = "days since 2000-01-01", "hours since 1999-12-31"
    db.store("a", [0, 10, 20], attrs={"units": days})
    db.store("b", [48, 264, 24 + 36], attrs={"units": hours})
    db.store("c", [1], attrs={"units": days, "calendar": "360_day"})
    ours, theirs = cftime.num2date([0, 10, 20], days), cftime.num2date([48, 264, 60], hours)
    a, b = db["a"], db["b"]
    assert [(a < b).tolist(), (b == a).tolist()] == [list(ours < theirs), list(theirs == ours)]
    assert np.concatenate([a, b]).dt.hour.tolist() == [t.hour for t in (*ours, *theirs)]
    db.exec("a[0] = b[0]; a[[2]] = b[1:2]; append(a, b[:1])")
    a[1] = b[0]
    assert a.dt.day.tolist() == [t.day for t in theirs[[0, 0, 1, 0]]]
    for script, cause in ("append(a, b[2])", "exactly"), ("append(a, c)", "360_day"):
        with pytest.raises(tensordb.Error, match=cause):
            db.exec(script)


@pytest.mark.parametrize(
    "meet",
    [
        lambda a, b: np.isin(a, b),
        lambda a, b: np.searchsorted(a, b),
        lambda a, b: np.digitize(b, a),
        lambda a, b: np.digitize(b, a[::-1]),
        lambda a, b: np.histogram(b, a)[0],
        lambda a, b: np.histogram(a, 2, range=b[:2])[0],
        lambda a, b: np.isclose(a, b),
        lambda a, b: np.pad(a, 1, constant_values=b[0]),
        lambda a, b: np.pad(a, 2, "linear_ramp", end_values=b[0]),
        lambda a, b: np.diff(a, prepend=b[0], append=b[2:]),
    ],
)
def test_functions_of_two_sets_of_dates_convert_their_units(db, meet):
    days, hours = "days since 2000-01-01", "hours since 1999-12-31"
    a, b = np.array([0, 10, 20]), np.array([120, 264, 516])
    db.store("a", a, attrs={"units": days})
    db.store("b", b, attrs={"units": hours})
    b_in_days = cftime.date2num(cftime.num2date(b, hours), days)
    assert meet(db["a"], db["b"]).tolist() == meet(a, b_in_days).tolist()


def dated(db, name, dates, unit, since="1970-01-01"):
    """Stores NumPy's dates as whole units since a date."""
    word = {"D": "days", "h": "hours", "us": "microseconds", "ns": "nanoseconds"}[unit]
    counts = (dates - np.datetime64(since)).astype(f"m8[{unit}]").view(np.int64)
    db.store(name, counts, attrs={"units": f"{word} since {since}"})
    return db[name]


@pytest.mark.parametrize(
    "meet",
    [
        lambda a, b: a - b,
        lambda a, b: a + b,
        np.maximum,
        np.minimum,
        lambda a, b: np.clip(a, b[0], b[1]),
        lambda a, b: np.clip(a, None, b),
        lambda a, b: np.clip(7, a, b),
        lambda a, b: np.where([True, False, False], a, b),
    ],
)
def test_arithmetic_on_dates_counts_in_the_units_of_the_first(db, meet):
    days, hours = "days since 2000-01-01", "hours since 1999-12-31"
    a, b = np.array([0, 10, 20]), np.array([120, 252, 516])
    db.store("a", a, attrs={"units": days})
    db.store("b", b, attrs={"units": hours})
    db.store("same", b, attrs={"units": "d since 2000-1-1"})
    db.store("plain", b)
    b_in_days = cftime.date2num(cftime.num2date(b, hours), days)
    a_in_hours = cftime.date2num(cftime.num2date(a, days), hours)
    for x, y, expected in [
        ("a", "b", meet(a, b_in_days)),
        ("b", "a", meet(b, a_in_hours)),
        ("a", "same", meet(a, b)),
        ("a", "plain", meet(a, b)),
    ]:
        np.testing.assert_array_equal(np.asarray(meet(db[x], db[y])), expected, strict=True)


def test_groups_of_dates_meet_dates_in_other_units(db):
    db.store("a", [0, 10, 20], dims=["t"], attrs={"units": "days since 2000-01-01"})
    db.store("b", [48, 72, 96], dims=["t"], attrs={"units": "hours since 1999-12-31"})
    db.store("g", [0, 0, 1], dims=["t"])
    assert db.query("groupby(a, g) - groupby(b, g).min()").tolist() == [-1, 9, 17]
    assert db.query("groupby(b, g).min() - groupby(a, g)").tolist() == [24, -216, -408]


def test_dates_that_cannot_be_converted_are_refused(db):
    db.store("a", [0, 10], attrs={"units": "days since 2000-01-01"})
    db.store("b", [1, 2], attrs={"units": "hours since 2000-01-01"})
    db.store("c", [1, 2], attrs={"units": "days since 2000-01-01", "calendar": "360_day"})
    db.store("ns", [1, 2], attrs={"units": "nanoseconds since 1000-01-01"})
    for name, year in ("m", 2000), ("same", 2000), ("later", 2001):
        db.store(name, [1, 2], attrs={"units": f"months since {year}-01-01"})
    for text, cause in [
        ("a * b", "different units"),
        ("a / b", "different units"),
        ("a - c", "360_day"),
        ("where(a > 0, a, c)", "360_day"),
        ("a - m", "no fixed length"),
        ("m < a", "no fixed length"),
        ("m - later", "no fixed length"),
        ("ns - a", "cannot be held"),
    ]:
        with pytest.raises(tensordb.Error, match=cause):
            db.query(text).tolist()
    assert db.query("m - same").tolist() == [0, 0]
    assert db.query("ns < a").tolist() == [True, True]


@pytest.mark.parametrize(
    ("unit", "since"), [("D", "2000-01-01"), ("us", "1700-01-01"), ("ns", "2024-01-01")]
)
def test_nanoseconds_are_exact_beside_other_units(db, unit, since):
    coarse = np.array(["2024-06-01", "2024-06-02", "2024-06-03"], "M8[ns]")
    fine = coarse + np.array([-1, 0, 1], "m8[ns]")
    a = dated(db, "a", fine, "ns")
    b = dated(db, "b", coarse.astype(f"M8[{unit}]"), unit, since)
    for meet in np.less, np.equal, np.greater, np.isin, np.searchsorted:
        assert meet(a, b).tolist() == meet(fine, coarse).tolist(), meet
        assert meet(b, a).tolist() == meet(coarse, fine).tolist(), meet
    assert (a - b).tolist() == [-1, 0, 1]
    assert np.maximum(a, b).tolist() == np.maximum(fine, coarse).view(np.int64).tolist()
    for parts, expected in ([a, b], [fine, coarse]), ([b, a], [coarse, fine]):
        assert (np.concatenate(parts) == dated(db, "c", np.concatenate(expected), "ns")).all()


def test_labels_in_other_units_are_joined_and_found_exactly(db):
    days = np.array(["2024-06-01", "2024-06-02"], "M8[D]")
    later = days + np.array([1, 0], "m8[ns]")
    for group, dates, unit in ("a", days, "D"), ("b", later, "ns"):
        dated(db, f"{group}/t", dates, unit).dims = ["t"]
        db.store(f"{group}/x", [1, 2], dims=["t"])
    joined = np.concatenate([db["a/x"], db["b/x"]]).coords["t"]
    assert joined.tolist() == np.concatenate([days, later]).view(np.int64).tolist()
    assert db["a/x"].sel(t=db["b/t"][1]) == 2
    with pytest.raises(tensordb.NotFoundError):
        db["a/x"].sel(t=db["b/t"][0])


def test_a_missing_date_stays_missing_beside_other_units(db):
    x = np.array(["2024-06-01", "NaT", "2024-06-03", "NaT"], "M8[h]")
    y = np.array(["2024-06-02", "2024-06-02", "NaT", "NaT"], "M8[D]")
    a, b = dated(db, "a", x, "h"), dated(db, "b", y, "D")
    for meet in np.less, np.equal, np.not_equal, np.greater_equal:
        assert meet(a, b).tolist() == meet(x, y).tolist()
        assert meet(b, a).tolist() == meet(y, x).tolist()
    assert np.maximum(a, b).tolist() == np.maximum(x, y).view(np.int64).tolist()
    np.testing.assert_array_equal(a - b, (x - y) / np.timedelta64(1, "h"))
    np.testing.assert_array_equal(b - a, (y - x) / np.timedelta64(1, "D"))


@pytest.mark.parametrize(
    "mean",
    [
        "mean(t)",
        "nanmean(t)",
        "average(t, weights=[1, 1])",
        "groupby(t, g).mean()[0]",
        "coarsen(t, x=2).mean()[0]",
        "rolling(t, x=2).mean()[1]",
    ],
)
def test_every_mean_of_dates_is_a_date(db, mean):
    db.store("t", [0, 3], dims=["x"], attrs={"units": "days since 2000-01-01"})
    db.store("g", [0, 0], dims=["x"])
    db.store("noon", 12, attrs={"units": "hours since 2000-01-02"})
    assert db.query(mean).item() == 1.5
    assert db.query(mean) == "2000-01-02T12"
    assert db.query(f"noon - {mean}").item() == 0


def test_a_date_that_fills_cells_is_converted_to_their_units(db):
    db.store("a", [0, 10, 20], dims=["t"], attrs={"units": "days since 2000-01-01"})
    db.store("b", [48], attrs={"units": "hours since 1999-12-31"})
    date, copy = db["b"][0], db["a"].copy()
    assert db["a"].shift(1, fill_value=date).dt.day.tolist() == [2, 1, 11]
    copy[2] = date
    assert copy.dt.day.tolist() == [1, 11, 2]


def test_one_cell_of_dates_is_a_date(place):
    place.store("time", np.arange(96), dims=["time"], attrs={"units": "hours since 2000-01-01"})
    place.store("day", [0, 1, 2], attrs={"units": "days since 2000-01-02"})
    time, day = place["time"], place["day"]
    assert (day[-1].dt.day, day[::-1][0].dt.day, day[1].item()) == (4, 4, 1)
    assert day[0] == "2000-01-02"
    assert time.sel(time=day[1], method="nearest") == 48
    assert time.sel(time=slice(day[0], day[1])).tolist() == list(range(24, 49))
    first = day[0]
    first += 1
    day[2] += 1
    assert (first, day.tolist()) == (1, [0, 1, 3])


def test_joined_dates_of_two_tensors_in_one_unit_are_dates(db):
    days = np.array(["2024-06-01", "2024-06-03"], "M8[D]")
    joined = np.concatenate([dated(db, "a", days[:1], "D"), dated(db, "b", days[1:], "D")])
    middle = np.datetime64("2024-06-02T00")
    assert (joined < dated(db, "c", middle[None], "h")).tolist() == (days < middle).tolist()
