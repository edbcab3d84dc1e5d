"""Pictures, read back and compared with the same reduction in NumPy."""

import io
import json

import numpy as np
import pytest
import xarray as xr
from harness import Store, tool
from PIL import Image

SHADES = ".:-=+*#%@"
VIRIDIS = {0: (68, 1, 84), 0.5: (33, 145, 140), 1: (253, 231, 37)}


@pytest.fixture
def plot(tmp_path):
    def run(values, *options, sparse=False, text=True):
        with Store(tmp_path / "x.tdb") as store:
            store.put("x", values, chunks=[7] * np.ndim(values), sparse=sparse)
            store.commit()
        return tool("plot", tmp_path / "x.tdb", "x", *options, text=text)

    return run


def grid(done):
    return np.array([list(line.split("|")[1]) for line in done.stdout.splitlines() if "|" in line])


def shaded(levels):
    levels = (levels - np.nanmin(levels)) / (np.nanmax(levels) - np.nanmin(levels))
    index = np.where(np.isnan(levels), -1, np.floor(levels * 8 + 0.5)).astype(int)
    return np.array(list(SHADES + " "))[index]


def test_a_heat_map_shows_means_without_what_is_not_finite(plot):
    values = np.random.default_rng(1).normal(size=(60, 100))
    values[::7, ::3] = np.nan
    means = np.nanmean(values.reshape(6, 10, 20, 5), axis=(1, 3))
    means[0, 0], values[:10, :5] = np.nan, np.inf
    done = plot(values[None], "--size", "20x6", "--memory", "16k")
    np.testing.assert_array_equal(grid(done), shaded(means))
    finite = values[np.isfinite(values)]
    caption = f"from {finite.min():.7g} to {finite.max():.7g}, {values.size - finite.size} not"
    assert caption in done.stdout


def test_a_sparse_matrix_shows_its_density(plot):
    entries = np.random.default_rng(2).random((60, 100)) < np.linspace(0, 1, 100) ** 3
    share = entries.reshape(6, 10, 20, 5).mean(axis=(1, 3))
    done = plot(entries * 5, "--size", "20x6", sparse=True)
    np.testing.assert_array_equal(grid(done), shaded(np.log(np.where(share, share, np.nan))))
    assert f"{entries.sum()} entries" in done.stdout


@pytest.mark.parametrize("sparse", [False, True])
def test_a_line_keeps_a_single_spike(plot, sparse):
    values = np.zeros(2000)
    values[1234] = 9
    marks = grid(plot(values, "--size", "20x10", sparse=sparse)) == "*"
    assert marks[-1].all()
    assert np.flatnonzero(marks[0]).tolist() == [12]


def test_a_line_joins_points_but_not_across_a_gap(plot):
    marks = grid(plot([0, 4, np.nan, 2, np.nan], "--size", "17x5")) == "*"
    assert np.flatnonzero(marks.any(axis=0)).tolist() == [0, 1, 2, 3, 4, 12]
    assert marks[:, :5][::-1].diagonal().all()


@pytest.mark.parametrize(
    "values",
    [[5.0], [np.nan] * 3, [[1, 1], [1, 1]], [[-1.7e308, 1.7e308]] * 99, np.full((2, 2), np.nan)],
)
def test_degenerate_values_still_draw(plot, values):
    assert grid(plot(values, "--size", "8x4")).shape == (4, 8)
    assert Image.open(io.BytesIO(plot(values, "--size", "2x2", "-o", "-", text=False).stdout)).size


def test_a_vast_sparse_matrix_costs_what_its_entries_cost(tmp_path):
    path = tmp_path / "x.tdb"
    tool("exec", path, "create('s', (2**62, 2**62), sparse=True); s[0, -1] = 1; s[-1, 0] = 2")
    marks = grid(tool("plot", path, "s", "--size", "30x10")) != " "
    assert np.argwhere(marks).tolist() == [[0, 29], [9, 0]]


def test_png_has_the_values_in_viridis(plot, tmp_path):
    done = plot(
        [[-5, 1, 2], [np.nan, 9, 0]], "-o", tmp_path / "x.png", "--size", "90x60", "--range", "0,2"
    )
    assert done.stdout == ""
    pixels = np.asarray(Image.open(tmp_path / "x.png"))
    top, left = np.argwhere((pixels == VIRIDIS[0]).all(axis=2))[0]
    expected = [[VIRIDIS[0], VIRIDIS[0.5], VIRIDIS[1]], [(255, 255, 255), VIRIDIS[1], VIRIDIS[0]]]
    np.testing.assert_array_equal(
        pixels[top : top + 60, left : left + 90], np.repeat(np.repeat(expected, 30, 0), 30, 1)
    )


@pytest.fixture
def globe(tmp_path):
    """Each value is its latitude plus its month, and rows run from south to north."""
    lat, lon = np.array([-45.0, 0, 45.5]), np.array([10, 20, 30, 40])
    values = np.arange(3)[:, None, None] + lat[:, None] + 0 * lon
    xr.Dataset(
        {
            "t": (("time", "lat", "lon"), values, {"units": "°C"}),
            "curved": (("j", "i"), values[0]),
        },
        {
            "time": (
                "time",
                [15, 45, 59.5],
                {"units": "days since 2001-1-1", "calendar": "360_day"},
            ),
            "lat": ("lat", lat, {"units": "degrees_north"}),
            "lon": ("lon", lon, {"units": "degrees_east"}),
            "where": (("j", "i"), values[0], {"units": "degrees_north"}),
        },
    ).to_netcdf(tmp_path / "a.nc")
    tool("import", tmp_path / "x.tdb", tmp_path / "a.nc")
    return tmp_path / "x.tdb"


@pytest.mark.parametrize(
    "text", ["t[0]", "t[0, ::-1, ::-1]", "mean(t, axis=0).T", "curved", "2 * curved[::-1].T"]
)
def test_north_is_up(globe, text):
    done = tool("plot", globe, text, "--size", "12x3")
    assert ["".join(row) for row in grid(done)] == [shade * 12 for shade in "@+."]
    if "curved" not in text:
        lines = [line.split("|")[0].split() for line in done.stdout.splitlines()]
        assert lines[:4] == [["lat", "(degrees_north)"], ["45.5"], [], ["-45"]]
        assert lines[4:6] == [["10", "40"], ["lon", "(degrees_east)"]]
    if text == "curved":
        assert done.stdout.split()[:2] == ["j", "2"]
    png = tool("plot", globe, text, "--size", "400x300", "-o", "-", text=False).stdout
    column = np.asarray(Image.open(io.BytesIO(png)))[:, 200]
    north, south = ((column == VIRIDIS[end]).all(axis=1).argmax() for end in (1, 0))
    assert south - north == 200


def test_dates_are_shown_as_dates(globe):
    lines = tool("plot", globe, "t[:, 0, 0]", "--size", "40x3").stdout.splitlines()
    assert (lines[0], lines[4].split()) == ("°C", ["2001-01-16", "2001-02-30"])
    shown = tool("info", globe, "t", "time").stdout
    assert "coords   time: 2001-01-16T00:00 to 2001-02-30T12:00\n" in shown
    assert "lat: -45.0 to 45.5 degrees_north\n" in shown
    assert "range    2001-01-16T00:00 to 2001-02-30T12:00\n" in shown
    t, time = json.loads(tool("info", globe, "t", "time", "--json").stdout)["tensors"]
    assert t["coords"] == {"time": time["dates"], "lat": [-45, 45.5], "lon": [10, 40]}
    assert (time["min"], time["dates"][0]) == (15, "2001-01-16T00:00")


def test_the_range_of_dates_leaves_out_nat(tmp_path):
    dates = np.array(["2001-01-02", "NaT", "1999-12-31"], "M8[s]")
    xr.Dataset({"when": ("n", dates)}).to_netcdf(tmp_path / "a.nc")
    tool("import", tmp_path / "x.tdb", tmp_path / "a.nc")
    assert "range    1999-12-31 to 2001-01-02\n" in tool("info", tmp_path / "x.tdb").stdout
