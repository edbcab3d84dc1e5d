"""Climate analyses, written as ordinary xarray code and run in the engine.

    ./dev bench climate [--size 600MB] [--check] [--repeat 3] [--only WORD] [--folder PATH]

Each row starts from a closed store in a process of its own, and its time is the best of `--repeat`.
Its peak is the most anonymous memory that it adds, which may be the budget plus 64 MiB and the
result. `--check` compares each answer with xarray's on the same data in RAM, and times that too. Of
a cube that is too large for that it compares the last latitudes or times. The status is 1 if an
answer is wrong or a peak too high.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build" / "python"))

import tensordb

LEVELS, STEPS_A_DAY = 4, 4
BESIDE_BUDGET = 64 << 20
CUBE_READS = r"read \w+/(?:sst|[uvwt])\b(?: (\d+) times)?"
ROWS = {}


class Row(NamedTuple):
    analysis: Callable
    group: str = "surface"
    is_local: bool = True  # a latitude's results depend only on those near it
    most_in_ram: float = 700e6  # bytes for which xarray needs no more than a few GB


def row(name, *args, **kwargs):
    return lambda analysis: ROWS.setdefault(name, Row(analysis, *args, **kwargs))


@row("One plain scan")
def _(ds):
    return ds.sst.max("time")


@row("Monthly climatology")
def _(ds):
    return ds.sst.groupby("time.month").mean()


@row("Day-of-year climatology")
def _(ds):
    return ds.sst.groupby("time.dayofyear").mean()


@row("Deviation of monthly anomalies")
def _(ds):
    months = ds.sst.groupby("time.month")
    return (months - months.mean()).std("time")


@row("Resample")
def _(ds):
    return ds.sst.resample(time="MS").mean()


@row("Rolling mean, then its maximum", most_in_ram=200e6)
def _(ds):
    return ds.sst.rolling(time=30, min_periods=20, center=True).mean().max("time")


@row("Mean weighted by cos(latitude)", is_local=False)
def _(ds):
    return ds.sst.weighted(np.cos(np.deg2rad(ds.lat))).mean(("lat", "lon"))


@row("Correlation with an index")
def _(ds):
    return xr.corr(ds.sst, ds["index"], dim="time")


@row("A percentile over time")
def _(ds):
    return ds.sst.quantile(0.9, "time")


@row("Coarsen")
def _(ds):
    return ds.sst.coarsen(lat=4, lon=4).mean()


@row("Means by a raster of regions", is_local=False)
def _(ds):
    return ds.sst.groupby(ds.region).mean()


@row("Mean, deviation, minimum and maximum")
def _(ds):
    names = "mean", "std", "min", "max"
    return xr.Dataset({name: getattr(ds.sst, name)("time") for name in names})


@row("Quadratic means", "levels")
def _(ds):
    return xr.Dataset({"uu": ds.u**2, "vv": ds.v**2, "uv": ds.u * ds.v}).mean("time")


@row("Eddy fluxes", "levels")
def _(ds):
    means = ds.mean("lon")
    eddies = ds - means
    fluxes = {"uv": eddies.u * eddies.v, "vt": eddies.v * eddies.t, "uw": eddies.u * eddies.w}
    return means.merge(xr.Dataset(fluxes).mean("lon")).resample(time="D").mean()


@row("Smoothed climatology", most_in_ram=20e6)
def _(ds):
    weights = xr.DataArray(31 - abs(np.arange(-30, 31)), dims="window").astype("f4")
    days = ds.sst.groupby("time.dayofyear").mean().pad(dayofyear=30, mode="wrap")
    windows = days.rolling(dayofyear=61, center=True).construct("window")
    return windows.weighted(weights).mean("window").isel(dayofyear=slice(30, -30))


def bilinear(old, new):
    at = np.interp(np.linspace(0, 1, new), np.linspace(0, 1, old), np.arange(old))
    left = np.minimum(at.astype(int), old - 2)
    places = np.tile(np.arange(new), 2), np.concatenate([left, left + 1])
    return scipy.sparse.csr_array((np.concatenate([left + 1 - at, at - left]), places), (new, old))


@row("Regridding", is_local=False)
def _(ds):
    ny, nx = ds.sizes["lat"] // 3 or 1, ds.sizes["lon"] // 3
    weights = scipy.sparse.kron(bilinear(ds.sizes["lat"], ny), bilinear(ds.sizes["lon"], nx), "csr")
    weights = weights.astype("f4")
    weights.eliminate_zeros()  # SciPy would multiply land by those that are stored

    def regrid(planes):
        flat = planes.reshape(*planes.shape[:-2], -1)
        return (flat @ weights.T).reshape(*planes.shape[:-2], ny, nx)

    dims = {"input_core_dims": [["lat", "lon"]], "output_core_dims": [["y", "x"]]}
    return xr.apply_ufunc(regrid, ds.sst, dask="allowed", **dims)


def grid(cells):
    ny = max(round((cells / 2) ** 0.5 / 4), 2) * 4
    return {"lat": np.linspace(-88, 88, ny), "lon": np.arange(2 * ny) * 180 / ny}


def create(path, size):
    """A daily cube with land and gaps; and four fields with levels, which take as much together."""
    days = 365 * (4 if size < 300e6 else 10 if size < 3e9 else 30)
    surface = {"time": pd.date_range("1991-01-01", periods=days), **grid(size / 4 / days)}
    lat, lon = np.meshgrid(*np.deg2rad([surface["lat"]]), np.deg2rad(surface["lon"]), indexing="ij")
    land = np.sin(2 * lon) * np.cos(3 * lat) > 0.45
    regions = (lat + 2) // 0.8 * 5 + lon // 1.3
    index = np.random.default_rng(0).normal(size=days).astype("f4")
    variables = {"index": ("time", index), "region": (("lat", "lon"), regions.astype("i4"))}
    tensordb.xarray.store(xr.Dataset(variables, surface), path, group="surface")

    times = pd.date_range("1991-01-01", periods=days // 4, freq=f"{24 // STEPS_A_DAY}h")
    upper = {"time": times, "level": np.arange(LEVELS), **grid(size / 16 / LEVELS / len(times))}
    tensordb.xarray.store(xr.Dataset(coords=upper), path, group="levels")

    with tensordb.open(path) as db:

        def noise(kind, coords, seed):
            shape = tuple(map(len, coords.values()))
            return db.call(kind, shape=shape, seed=seed, dtype="f4")

        season = np.cos(np.arange(days) * 2 * np.pi / 365.25).astype("f4")[:, None, None]
        base = np.where(land, np.nan, 272 + 30 * np.cos(lat)).astype("f4")
        sst = noise("normal", surface, 1) * 0.5 + base
        sst = (sst + db.call("array", season) * np.sin(lat).astype("f4")).round(2)
        db["surface/sst"] = np.where(noise("uniform", surface, 2) < 0.005, np.nan, sst)
        db["surface/sst"].dims = surface
        for seed, name in enumerate("uvwt", 3):
            db[f"levels/{name}"] = (noise("normal", upper, seed) * 3 + seed).round(2)
            db[f"levels/{name}"].dims = upper


def anonymous_bytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def watched(work):
    """Its result, its time on the clock and on the processors, and the most memory that it adds."""
    before = peak = anonymous_bytes()
    with ThreadPoolExecutor(1) as thread:
        start = time.perf_counter(), time.process_time()
        running = thread.submit(lambda: (work(), time.perf_counter(), time.process_time()))
        while wait([running], 0.005).not_done:
            peak = max(peak, anonymous_bytes())
    result, *end = running.result()
    return result, end[0] - start[0], end[1] - start[1], max(peak, anonymous_bytes()) - before


def check(found, ds, analysis, is_local, most_in_ram):
    """xarray's time in RAM; None if the cube is too large for that, and a part was compared."""
    is_whole = ds.nbytes <= most_in_ram
    dim, length = ("lat", 4) if is_local else ("time", 40)
    loaded = (ds if is_whole else ds.tail({dim: length})).compute()
    # In float32, xarray's own sums along the first axis drift.
    exact = analysis(loaded.map(lambda x: x.astype("f8") if x.dtype == "f4" else x))
    xr.testing.assert_allclose(found.tail({dim: exact.sizes[dim]}), exact, rtol=1e-5, atol=1e-4)
    return watched(lambda: analysis(loaded))[1] if is_whole else None


def plan_of(result):
    arrays = result.data_vars.values() if isinstance(result, xr.Dataset) else [result]
    return np.concatenate([array.data.ravel() for array in arrays]).explain()


def measure(path, name, options):
    analysis, group, *for_check = ROWS[name]

    def build():
        return analysis(tensordb.xarray.open(path, group, memory=options.memory))

    plan, runs = plan_of(build()), []
    for _ in range(options.repeat):
        result = None
        result, *run = watched(lambda: build().compute())
        runs.append(run)
    clock, cpu, peaks = zip(*runs)
    figures = {"plan": plan, "time": min(clock), "cpu": min(cpu), "build": watched(build)[1]}
    figures |= {"peak": max(peaks), "result": result.nbytes}
    figures["passes"] = max(int(n or 1) for n in re.findall(CUBE_READS, plan))
    if options.check:
        figures["ram"] = check(result, tensordb.xarray.open(path, group), analysis, *for_check)
    return figures


def bytes_of(text):
    number, unit = re.fullmatch(r"([\d.]+)\s*([MG])B?", text.upper()).groups()
    return int(float(number) * {"M": 1e6, "G": 1e9}[unit])


def report(path, options):
    """Gives the rows that failed."""
    print("| Row | ms | Building | CPU ms | Passes | Peak MiB | Result MiB | xarray in RAM, ms |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    failed = []
    for name in filter(lambda name: re.search(options.only, name, re.I), ROWS):
        command = [sys.executable, *sys.argv, "--measure", path, name]
        if (child := subprocess.run(command, stdout=subprocess.PIPE, check=False)).returncode:
            failed.append(name)
            continue
        f = json.loads(child.stdout)
        if f["peak"] > options.memory + BESIDE_BUDGET + f["result"]:
            failed.append(f"{name} (memory)")
        ram = f"{f['ram'] * 1e3:.0f}" if f.get("ram") else "a part agrees" if options.check else ""
        cells = [f"{f[key] * 1e3:.0f}" for key in ("time", "build", "cpu")]
        cells += [f["passes"], f["peak"] >> 20, f["result"] >> 20, ram]
        print("|", " | ".join(map(str, [name, *cells])), "|", flush=True)
        if options.explain:
            print(f["plan"])
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=bytes_of, default="600MB", help="of the cube, as in 10GB")
    parser.add_argument("--check", action="store_true", help="compare with xarray in RAM")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each row")
    parser.add_argument("--memory", type=bytes_of, default=256 << 20, help="the budget")
    parser.add_argument("--only", default="", help="rows whose names match this pattern")
    parser.add_argument("--explain", action="store_true", help="print each plan")
    parser.add_argument("--folder", type=Path, help="keep the store there, or use the one there")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, of land
    if options.measure:
        return print(json.dumps(measure(*options.measure, options)))
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1] / "build") as scratch:
        path = (options.folder or Path(scratch)) / f"climate-{options.size / 1e6:.0f}MB.tdb"
        if not path.exists():
            print(f"Made the store in {watched(lambda: create(path, options.size))[1]:.0f} s\n")
        if failed := report(path, options):
            sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
