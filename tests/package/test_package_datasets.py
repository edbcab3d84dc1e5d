"""Adding, appending, updating and replacing datasets, by the tool and by xarray's store alike."""

import anndata
import netCDF4
import numpy as np
import pandas as pd
import pytest
import random_datasets
import scipy.sparse
import tensordb
import xarray as xr
from tensordb.xarray import store
from writers import Writer, opened, tool

import sparse

pytestmark = pytest.mark.plain_only


@pytest.fixture(params=["tool", "xarray"])
def writer(request, tmp_path):
    return Writer(request.param, tmp_path)


def dates(*texts):
    return np.array(texts, "M8[ns]")


def days(*numbers, sites=("ash", "elm")):
    """Each cell tells its day and its site."""
    values = np.add.outer(np.array(numbers, "f4"), [ord(site[0]) * 100 for site in sites])
    time = np.datetime64("2000-01-01", "ns") + np.array(numbers, "m8[D]")
    return xr.Dataset({"t": (("time", "site"), values)}, {"time": time, "site": list(sites)})


def counted(numbers, units, dtype="f8", bounds=None, **attrs):
    """A dataset whose times are not decoded."""
    attrs |= {"units": units} | ({"bounds": "edges"} if bounds else {})
    dataset = xr.Dataset({"t": ("time", np.float64(numbers))})
    dataset.coords["time"] = "time", np.array(numbers, dtype), attrs
    return dataset.assign(edges=(("time", "nv"), np.array(bounds, dtype))) if bounds else dataset


def packed(day, value, scale, offset=0.0):
    dataset = xr.Dataset({"t": ("time", [value, np.nan])}, {"time": [day, day + 1]})
    dataset.t.encoding = {
        "dtype": "i2",
        "scale_factor": scale,
        "add_offset": offset,
        "_FillValue": -99,
    }
    return dataset


def joined(*parts, dim="time", join="exact"):
    parts = [xr.decode_cf(part) for part in parts]
    return xr.concat(parts, dim, "minimal", "minimal", "no_conflicts", join=join)


@pytest.mark.parametrize(
    "parts",
    [
        [
            counted([1], "days since 2000-01-01", "i4", [[0, 2]]),
            counted([3], "days since 2000-01-01", "f8", [[2, 3.5]]),
            counted([0], "hours since 2000-01-06", "i2", [[-36, 1]]),
        ],
        [counted([45], "days since 2000-01-01", "i4"), counted([75.5], "days since 2000-01-01")],
        [counted([0], "days since 2024-06-01", "i8"), counted([0], "days since 2024-06-01 06:00")],
        [
            counted([45000], "days since 1900-01-01", "f4"),
            counted([10, 11], "minutes since 2023-03-18", "i4"),
        ],
        [
            counted([1], "days since 2000-02-30", "i2", calendar="360_day"),
            counted([1, 2], "seconds since 1850-01-01", "i2", calendar="360_day"),
        ],
        [
            counted([0], "days since 1700-01-01", "i4"),
            counted([1], "nanoseconds since 2200-01-01", "i8"),
        ],
    ],
    ids=["bounds", "noon", "origin", "float32", "calendar", "nanoseconds"],
)
def test_times_stay_exact(writer, parts):
    writer.append(*parts)
    writer.holds(joined(*parts).sortby("time"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("ways", [("tool", "xarray"), ("xarray", "tool")])
def test_two_readings_of_one_float_are_one_time(tmp_path, ways, dtype):
    numbers = 55000 + np.arange(40) + np.random.default_rng(0).random(40)
    part = counted(numbers, "days since 1850-01-01", dtype, [[n, n + 0.3] for n in numbers])
    first, second = (Writer(way, tmp_path) for way in ways)
    first.write(part)
    times = opened(first.path).time
    assert (times.values.view("i8") % 1000).any()
    second.write(part.rename(t="u").isel(time=slice(None, None, -1)))
    second.write(part.assign(t=-part.t).isel(time=[7, 3]), "update")
    second.refuses("already stored", part.assign(u=part.t).isel(time=[5]))
    stored = opened(first.path)
    xr.testing.assert_equal(stored.time, times)
    np.testing.assert_array_equal(stored.u, numbers)
    np.testing.assert_array_equal(np.flatnonzero(stored.t < 0), [3, 7])
    with tensordb.open(first.path) as db:
        db["t"][...] = stored.u
        np.testing.assert_array_equal(db["t"].sel(time=times.values), numbers)
        assert [db["t"].sel(time=time).item() for time in times.values] == list(numbers)


def test_stored_units_stay_while_they_hold_the_times(writer):
    writer.append(
        counted([0], "days since 2000-01-01", "i8"), counted([48], "hours since 2000-01-01")
    )
    time = opened(writer.path, decode_times=False).time
    assert time.units.startswith("days since 2000-01-01") and time.values.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("origin", "date"), [("20240601", "2024-06-01"), ("2024-06-01T123000", "2024-06-01T12:30")]
)
@pytest.mark.parametrize("way", ["tool", "import"])
def test_origins_without_separators(tmp_path, way, origin, date):
    writer = Writer(way, tmp_path)
    writer.append(counted([0], "days since 2024-01-01"), counted([0], f"days since {origin}"))
    np.testing.assert_array_equal(opened(writer.path).time, dates("2024-01-01", date))


@pytest.mark.parametrize("raw", [(False, True), (True, False), (True, True), (False, False)])
def test_each_part_is_unpacked_by_its_own_packing(writer, raw):
    writer.append(packed(0, 270, 0.25, 200), raw=raw[0])
    writer.append(packed(2, 330, 0.5), raw=raw[1])
    np.testing.assert_array_equal(opened(writer.path).t, [270, np.nan, 330, np.nan])


def test_parts_that_are_packed_alike_stay_packed(writer):
    writer.append(packed(0, 270, 0.5), packed(2, 330, 0.5), raw=True)
    assert opened(writer.path, mask_and_scale=False).t.values.tolist() == [540, -99, 660, -99]


def test_a_fill_value_of_nan_does_not_outlive_its_floats(tmp_path):
    writer = Writer("tool", tmp_path)
    parts = [counted([0], "days since 1900-01-01", "f4"), counted([1], "ns since 2000-01-01", "i8")]
    writer.append(*parts, raw=True)
    assert "_FillValue" not in opened(writer.path, decode_cf=False).time.attrs


def test_a_dtype_widens_only_if_it_must(writer):
    parts = [days(0).astype("i2"), days(1).astype("f8"), days(2).astype("f8") + 0.1]
    writer.append(parts[0], parts[1])
    assert writer.way == "xarray" or opened(writer.path).t.dtype == np.int16
    writer.append(parts[2])
    writer.holds(joined(*parts))


def with_statics(day):
    dataset = days(day).assign(depth=("site", [5.0, np.nan]))
    return dataset.assign_coords(lat=("site", [50.0, 60.0]), height=2.0)


@pytest.mark.parametrize(
    ("cause", "part"),
    [
        ("'lat'.* differs", with_statics(1).assign_coords(lat=("site", [50.0, 61.0]))),
        ("'height'.* differs", with_statics(1).assign_coords(height=10.0)),
        ("'depth'.* differs", with_statics(1).assign(depth=("site", [5.0, 6.0]))),
        ("'t'.* missing", with_statics(1).drop_vars("t")),
        ("'u'.* lacks", with_statics(1).assign(u=days(1).t)),
        ("'time'.* missing", with_statics(1).drop_vars("time")),
        ("2000-01-01 is already stored.*(--update|region=)", with_statics(0)),
        ("2000-01-02 twice", days(1, 1)),
        ("plain numbers", days(1).assign_coords(time=[5])),
        ("calendar", days(1).convert_calendar("noleap")),
        ("'oak'.*join", days(1, sites=["ash", "oak"])),
        ("only 1 of the 2.*join", days(1, sites=["ash"])),
        ("'ash' twice", days(1, sites=["ash", "ash"])),
        ("'site'.* int64.* str", days(1).assign_coords(site=[1, 2])),
        ("'t'.* axes", days(1).assign(t=("time", [1.0]))),
    ],
)
def test_an_append_that_disagrees_is_refused(writer, cause, part):
    writer.append(with_statics(0))
    writer.refuses(cause, part, along="time")


def test_other_calendars_and_units_are_refused(writer):
    first = counted([0], "days since 2000-01-01", calendar="noleap")
    first.t.attrs["units"] = "K"
    writer.append(first)
    writer.refuses("360_day.*noleap", counted([1], "days since 2000-01-01", calendar="360_day"))
    second = counted([1], "days since 2000-01-01", calendar="365_day")
    writer.refuses("'degC'.*'K'", second.assign(t=second.t.assign_attrs(units="degC")))


def test_units_may_be_spelled_in_another_way(writer):
    def part(day, *units):
        names = {f"v{i}": ("time", [day], {"units": text}) for i, text in enumerate(units)}
        return xr.Dataset(names, {"time": [day]})

    alike = {  # by the database and the grammar of UDUNITS
        "K": "kelvin",
        "degC": "degrees_Celsius",
        "hPa": "millibars",
        "%": "percent",
        "degrees_north": "degree_N",
        "m s-1": "meters / second",
        "m**2 s**-2": "m2.s^-2",
        "kg/m2/s": "kg m-2 s-1",
        "mm/day": "mm d-1",
    }
    writer.append(part(0, *alike), along="time")
    writer.append(part(1, *alike.values()), along="time")
    writer.holds(xr.concat([part(0, *alike), part(1, *alike)], "time"))


@pytest.mark.parametrize(
    "pair",
    "K,degC Pa,hPa m_s-1,ms-1 m/s,m_s m/s,m/S mm,Mm m,ms m,m2 m,m/ kg/kg,g/kg kg/kg,m/m "
    "kg/m2_s,kg_m-2_s-1 kg/m2_s,kg_m-2_s 0.1_K,K m2.5,m2 K,".split(),
)
def test_units_that_only_look_alike_are_refused(db, pair):
    first, second = (
        xr.Dataset({"v": ("time", [1.0], {"units": units.replace("_", " ")})})
        for units in pair.split(",")
    )
    store(first, db)
    with pytest.raises(ValueError, match="cannot be converted"):
        store(second, db, append_dim="time")


def test_other_flags_and_another_projection_are_refused(writer):
    def part(day, meanings="land sea", meridian=0.0, words="one way"):
        crs = {"grid_mapping_name": "mercator", "meridian": meridian, "crs_wkt": words}
        dataset = days(day).assign(crs=((), 0, crs))
        dataset.t.attrs = {"flag_values": [0, 1], "flag_meanings": meanings, "grid_mapping": "crs"}
        return dataset

    writer.append(part(0), part(1, words="another"))
    writer.refuses("'t'.*'flag_meanings'", part(2, meanings="sea land"))
    writer.refuses("'crs'.*'meridian'", part(2, meridian=50.0))
    writer.refuses("'crs'.*'meridian'", part(0, meridian=50.0), "update")


def test_the_valid_range_of_one_part_masks_no_other(writer, tmp_path):
    parts = [counted([day], "days since 2000-01-01") for day in (0, 1, 5)]
    parts[0].t.attrs = parts[1].t.attrs = {"valid_max": 1.0}
    writer.append(*parts[:2])
    assert opened(writer.path).t.valid_max == 1
    writer.append(parts[2])
    tool("export", writer.path, tmp_path / "out.nc")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert file["t"][:].tolist() == [0, 1, 5]


def test_the_actual_range_of_one_part_is_not_claimed_for_all(writer):
    parts = [counted([day], "days since 2000-01-01") for day in (0, 5)]
    for part in parts:
        part.t.attrs = {"actual_range": [part.t.min().item(), part.t.max().item()]}
    writer.append(*parts)
    assert "actual_range" not in opened(writer.path).t.attrs


def test_bounds_may_have_units_of_their_own(writer):
    def part(day):
        edges = ("lat", "nv"), [[0, 10]], {"units": "degrees"}
        lat = "lat", [5], {"units": "degrees_north", "bounds": "edges"}
        return days(day).assign(edges=edges).assign_coords(lat=lat)

    writer.append(part(0), part(1).assign_coords(height=2), along="time")
    writer.holds(joined(part(0), part(1)).assign_coords(height=2))


def test_a_coordinate_in_fewer_digits_is_the_same(writer):
    def part(day, dtype, order):
        lat = np.array([0.1, 0.2], dtype)
        return days(day).assign_coords(site=lat, lon=("site", lat * 2)).isel(site=order)

    writer.append(part(0, "f4", [0, 1]), part(1, "f8", [1, 0]))
    writer.holds(joined(part(0, "f4", [0, 1]), part(1, "f4", [0, 1])))


def test_lengths_of_time_are_converted(writer):
    def part(day, value, units):
        return days(day).assign(period=("time", [value], {"units": units}))

    writer.append(part(0, 1.25, "minutes"), part(1, 7.5, "seconds"), along="time")
    assert opened(writer.path, decode_timedelta=False).period.values.tolist() == [1.25, 0.125]


def test_other_dimensions_are_lined_up(writer):
    sites = ["ash", "elm", "oak"]
    parts = [days(day, sites=np.roll(sites, day)) for day in range(3)] + [
        days(3, sites=sites[::-1])
    ]
    writer.append(*parts[:2], parts[2].transpose(), parts[3], along="time")
    writer.holds(days(0, 1, 2, 3, sites=sites))


@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize("labels", [["elm", "fir", "ash", "oak"], [30, 20, 10, 25]])
def test_joins(writer, join, labels):
    def part(day, picks):
        sites = [labels[pick] for pick in picks]
        values = {"n": (("time", "site"), [np.int16(picks) + day]), "id": ("site", picks)}
        return xr.Dataset(values, {"time": [day], "site": sites})

    parts = [part(0, [0, 1, 2]), part(1, [2, 3, 0]), part(2, [1, 0])]
    writer.append(*parts, join=join)
    xr.testing.assert_equal(
        opened(writer.path).sortby("site"), joined(*parts, join=join).sortby("site")
    )
    order = ["elm", "fir", "ash", "oak"] if labels[0] == "elm" else [30, 25, 20, 10]
    assert opened(writer.path).site.values.tolist() == (order if join == "outer" else labels[:1])
    writer.refuses("'id'.* differs", part(3, [0]).assign(id=("site", [7])), join=join)


def test_an_inner_join_that_would_leave_nothing_is_refused(writer):
    writer.append(days(0))
    writer.refuses("nothing", days(1, sites=["oak"]), join="inner")


def test_a_dummy_counter_has_a_way_on(writer):
    def month(number):
        real = ("time_counter", dates(f"2015-{number:02}-16"))
        return xr.Dataset({"t": ("time_counter", [number])}, {"time_counter": [0.0], "real": real})

    writer.append(month(1), along="time_counter")
    writer.refuses("'real' holds the real times", month(2), along="time_counter")
    writer.append(month(2), month(3), along="real")
    writer.refuses("2015-02-16 is already stored", month(2), along="real")
    writer.write(month(2).assign(t=("time_counter", [7])), "update", along="real")
    expected = joined(month(1), month(2), month(3), dim="time_counter")
    writer.holds(expected.assign(t=("time_counter", [1, 7, 3])))


def test_slices_with_a_scalar_time(writer):
    writer.append(days(0).isel(time=0), days(1).isel(time=0), along="time")
    writer.write(-days(1).isel(time=0), "update")
    writer.holds(joined(days(0), -days(1)))


def test_adding_lines_up_and_changes_no_coordinate(writer):
    first, other = days(0, 1).assign_coords(height=2), days(1, 0, sites=["elm", "ash"])
    writer.write(first)
    writer.write(other.rename(t="u"))
    writer.holds(first.assign(u=first.t))
    more = other.rename(t="v")
    writer.refuses("only 1 of the 2.*(--update.*GROUP|region=.*group=)", more.isel(time=[0]), "add")
    writer.refuses("'height'.* differs.*(GROUP|group=)", more.assign_coords(height=10), "add")
    writer.refuses("'v'.* 1 along 'site'", more.isel(site=[0]).drop_vars("site"), "add")
    writer.refuses("--update|region=", days(0), "add")
    writer.write(days(5), group="monthly")
    writer.holds(days(5), group="monthly")


def test_a_new_coordinate_must_fit_the_tensors_that_it_labels(writer):
    writer.write(days(0).drop_vars("site"))
    writer.refuses("'site' has length 1", days(0, sites=["oak"]).rename(t="u"), "add")
    writer.write(days(0).rename(t="u"))
    writer.holds(days(0).assign(u=days(0).t))


def test_a_group_keeps_the_coordinates_that_its_tensors_lie_under(writer):
    writer.write(days(0, 1))
    with tensordb.open(writer.path) as db:
        db.store("g/bare", days(0, 1).t.values, dims=["time", "site"])
    writer.write(days(1, 0), group="g")
    writer.holds(days(0, 1).assign(bare=days(0, 1).t), group="g")
    writer.refuses("not among", days(2, 3).rename(t="u"), "add", group="g")
    writer.refuses("'g/.*' in the store, and is missing", days(2))


def test_updating(writer):
    record = days(0, 1, 2, 3, sites=["ash", "elm", "oak"]).assign_coords(height=2)
    writer.write(record)
    for picks in {"time": [1]}, {"time": [3, 0], "site": [2, 0]}, {"time": [2, 1, 0]}:
        record.t[picks] = part = record.t[picks] + 0.5
        writer.write(part.to_dataset(), "update")
        writer.holds(record)
    writer.refuses("2000-01-05 is not among.*append", days(3, 4), "update")
    writer.refuses("'u'.* not stored", days(3).rename(t="u"), "update")
    writer.refuses("'height'.* coordinate", days(3).assign_coords(height=3), "update")


def test_replacing_does_not_relabel_what_stays(tmp_path):
    writer = Writer("tool", tmp_path)
    writer.write(days(0, 1))
    writer.write(days(5), "replace")
    writer.write(days(5).rename(t="u").assign_coords(height=2))
    writer.refuses("relabel", days(6), "replace")
    writer.refuses("relabel", days(5, sites=["elm", "ash"]), "replace")
    writer.refuses("'height'", days(5).assign_coords(height=10), "replace")
    writer.write(-days(5), "replace")
    writer.holds((-days(5)).assign(u=days(5).t).assign_coords(height=2))


def test_files_that_share_coordinates_come_in_together(tmp_path):
    writer = Writer("tool", tmp_path)
    files = writer.file_of(days(0)), writer.file_of(days(0).rename(t="u"))
    for options in [], ["--replace"]:
        tool("import", writer.path, *files, *options)
        writer.holds(days(0).assign(u=days(0).t))


def test_starting_again_drops_the_group(db):
    for group in None, "a", "a/b", "ab":
        store(days(0).assign_attrs(old=1), db, group=group)
    store(days(1, 2).rename(t="u"), db, group="a", mode="w")
    assert list(db) == "a/site a/time a/u ab/site ab/t ab/time site t time".split()
    assert [bool(db.group_attrs(group)) for group in ("", "a", "a/b", "ab")] == [1, 0, 0, 1]
    store(days(3), db, mode="w")
    xr.testing.assert_identical(opened(db.path), days(3))
    assert len(db) == 3 and not db.group_attrs("ab")


def test_a_prefix_renames_dimensions_with_their_coordinates(tmp_path):
    writer = Writer("tool", tmp_path)
    writer.write(days(0))
    parts = [counted([day], "days since 2001-01-01", bounds=[[day, day + 1]]) for day in (0, 1)]
    tool("import", writer.path, *map(writer.file_of, parts), "--append", "--prefix", "b_")
    expected = joined(*parts).rename(t="b_t", time="b_time", edges="b_edges")
    writer.holds(days(0).merge(expected))


def test_an_imports_dtype_does_not_round_its_coordinates(tmp_path):
    writer, part = Writer("tool", tmp_path), counted([10**9 + 1], "seconds since 1970-01-01")
    tool("import", writer.path, writer.file_of(part), "--dtype", "float32")
    assert opened(writer.path).t.dtype == np.float32
    xr.testing.assert_equal(opened(writer.path).time, xr.decode_cf(part).time)


def test_new_cells_of_a_variable_with_gaps_are_missing(writer):
    writer.write(packed(0, 270, 0.5).drop_vars("time"))
    with tensordb.open(writer.path) as db:
        db.resize("t", 3)
        np.testing.assert_array_equal(db["t"], [270, np.nan, np.nan])


def test_categories_in_another_order(db):
    def sample(cell, kinds, categories, ordered=False):
        kind = pd.Categorical(kinds, categories, ordered)
        return xr.Dataset({"kind": ("cell", kind)}, {"cell": [cell, cell + 1]})

    store(sample(0, ["B", "T"], ["T", "B"]), db, append_dim="cell")
    store(sample(2, ["NK", "B"], ["B", "NK"]), db, append_dim="cell")
    expected = pd.Categorical(["B", "T", "NK", "B"], ["T", "B", "NK"])
    pd.testing.assert_extension_array_equal(opened(db.path).kind.to_index().array, expected)
    store(sample(0, ["lo", "hi"], ["lo", "hi"], True), db, mode="w")
    with pytest.raises(ValueError, match="order"):
        store(sample(2, ["lo", "mid"], ["lo", "mid"], True), db, append_dim="cell")


@pytest.mark.parametrize("lazy", [False, True])
def test_sparse_variables_are_lined_up_and_stay_sparse(db, lazy):
    parts = [days(0, 1, sites=sites) for sites in (["ash", "elm"], ["elm", "ash"], ["oak", "ash"])]
    parts = [part.assign_coords(time=[2 * i, 2 * i + 1]) for i, part in enumerate(parts)]
    for part in parts:
        data = part.t.chunk(1).data.map_blocks(sparse.COO) if lazy else sparse.COO(part.t.values)
        store(part.copy(data={"t": data}), db, append_dim="time", join="outer")
    assert db["t"].sparse
    xr.testing.assert_equal(opened(db.path), joined(*parts, join="outer").fillna(0))


def test_lazy_variables_are_lined_up_block_by_block(db, small_blocks):
    random = np.random.default_rng(0)
    whole = xr.Dataset(
        {
            "t": (("time", "y", "x"), random.random((6, 30, 40))),
            "when": (("time", "y", "x"), random.integers(0, 99, (6, 30, 40)).astype("M8[s]")),
            "name": (("time", "x"), random.integers(0, 99, (6, 40)).astype(str).astype(object)),
            "area": (("y", "x"), random.random((30, 40))),
        },
        {"time": range(6), "y": range(30), "x": range(40)},
    )
    shuffled = whole.isel(y=random.permutation(30), x=random.permutation(40)).transpose()
    store(whole.isel(time=[0, 1]).chunk(y=16), db, append_dim="time")
    store(shuffled.isel(time=[2, 3]).chunk(y=16, x=25), db, append_dim="time")
    other = db.path + ".other"
    store(shuffled.isel(time=[4, 5]), other)
    with xr.open_dataset(other, engine=tensordb.xarray.Backend) as lazy:
        with db.write() as tx, pytest.raises(ValueError, match=r"'area'.* differs"):
            store(lazy.assign(area=lazy.area.chunk() * 2), tx, append_dim="time")
        store(lazy, db, append_dim="time")
        assert not lazy.t.variable._in_memory
    xr.testing.assert_equal(opened(db.path), whole)


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_samples_with_other_genes(tmp_path, join):
    def sample(name, genes):
        counts = scipy.sparse.csr_matrix(
            [[ord(gene) for gene in genes], [0] * len(genes)], dtype="f4"
        )
        var = pd.DataFrame({"id": list(genes.upper()), "seen": ord(name)}, list(genes))
        data = anndata.AnnData(counts, pd.DataFrame(index=[f"{name}0", f"{name}1"]), var)
        data.obsp["near"] = scipy.sparse.csr_matrix([[0, 1], [1, 0]]) * ord(name)
        data.uns["size"] = np.arange(len(genes))
        data.write_h5ad(path := tmp_path / f"{name}.h5ad")
        return data, path

    (first, a), (second, b) = sample("a", "xyz"), sample("b", "zwvx")
    notes = tool("import", tmp_path / "x.tdb", a, b, "--append", "--join", join)
    assert sorted(note.split("'")[1] for note in notes.splitlines()) == [
        "obsp/near",
        "uns/size",
        "var/seen",
    ]
    tool("export", tmp_path / "x.tdb", tmp_path / "both.h5ad")
    expected = anndata.concat([first, second], join=join, pairwise=True)
    both = anndata.read_h5ad(tmp_path / "both.h5ad")[:, expected.var_names]
    np.testing.assert_array_equal(both.X.toarray(), expected.X.toarray())
    np.testing.assert_array_equal(both.obsp["near"].toarray(), expected.obsp["near"].toarray())
    assert list(both.var["id"]) == list(both.var_names.str.upper())
    np.testing.assert_array_equal(both.var["seen"], first.var["seen"].reindex(both.var_names))
    with xr.open_datatree(tmp_path / "x.tdb", engine=tensordb.xarray.Backend) as tree:
        assert tree["obsp"].near.dims == ("obs", "obs_2")


def test_storing_one_value_heeds_its_labels(db):
    array = days(0, 1).t
    db["a"] = array
    db["a"].attrs["kept"] = 1
    for name, value in {"a": array[::-1], "b": array[:, ::-1].chunk()}.items():
        db.store(name, value, dtype="f4", fill=-1)
        xr.testing.assert_equal(opened(db.path)[name], array)
        assert (db[name].dtype, db[name].fill) == (np.float32, -1)
    assert dict(db["a"].attrs) == {"kept": 1}
    with pytest.raises(ValueError, match="only 1 of the 2"):
        db["c"] = array[:1]
    with pytest.raises(ValueError, match="other labels"):
        db.store("c", db["a"][::-1], fill=-1)


def test_a_refusal_leaves_the_transaction_as_it_was(db):
    def fail(block):
        raise OSError("the source is gone")

    with db.write() as tx:
        store(days(0), tx)
        with pytest.raises(ValueError, match="already stored"):
            store(days(0), tx, append_dim="time")
        failing = days(0).t.chunk().map_blocks(fail, template=days(0).t.chunk())
        with pytest.raises(OSError, match="gone"):
            store(xr.Dataset({"t": -days(0).t, "u": failing}), tx)
    xr.testing.assert_identical(opened(db.path), days(0))
    with db.write() as tx:
        with pytest.raises(OSError, match="gone"):
            store(failing.assign_coords(time=days(1).time), tx, append_dim="time")
        with pytest.raises(tensordb.Error, match="half written"):
            tx.commit()
    xr.testing.assert_identical(opened(db.path), days(0))


def test_a_handle_follows_a_coordinate_that_is_rewritten(db):
    store(counted([1], "days since 2000-01-01", "i4"), db)
    time = db["time"]
    store(counted([1], "hours since 2000-01-03", "i4"), db, append_dim="time")
    assert np.asarray(time).tolist() == [24, 49]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "x"}, "mode"),
        ({"mode": "w", "append_dim": "time"}, "cannot be given"),
        ({"region": {"time": slice(1)}}, "auto"),
        ({"join": "outer"}, "only to an append"),
        ({"append_dim": "time", "join": "left"}, "join"),
        ({"append_dim": "day"}, "dimension 'day'"),
    ],
)
def test_bad_options(db, options, cause):
    with pytest.raises(ValueError, match=cause):
        store(days(0), db, **options)


@pytest.mark.parametrize("seed", range(3))
def test_random_histories(tmp_path, seed):
    random_datasets.run(seed, tmp_path)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_group_whose_name_is_too_long_is_refused(tmp_path, mode):
    with pytest.raises(tensordb.LimitError, match="at most 255 bytes"):
        store(xr.Dataset(attrs={"a": 1}), tmp_path / "x.tdb", group="g" * 3000, mode=mode)


def test_an_append_rounds_no_integer(db):
    store(xr.Dataset({"a": ("t", [0.5])}, {"t": [0]}), db)
    store(xr.Dataset({"a": ("t", [2**60])}, {"t": [1]}), db, append_dim="t")
    for large in 2**60 + 1, 2**63 - 1:
        with pytest.raises(tensordb.Error, match=f"{large} .*float64"):
            store(xr.Dataset({"a": ("t", [large])}, {"t": [2]}), db, append_dim="t")
    assert db["a"].tolist() == [0.5, 2**60]


def test_a_group_whose_name_is_too_long_is_refused_at_once(db):
    with pytest.raises(tensordb.LimitError, match="a group's name has at most 255 bytes"):
        store(xr.Dataset({"a": 1}), db, group="g" * 255)
