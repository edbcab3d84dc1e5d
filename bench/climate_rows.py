"""The analyses of the climate benchmark: ordinary xarray code, and CDO's operators for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
import xarray as xr

ROWS = {}
WINDOW = 30  # the option changes it


@dataclass
class Row:
    analysis: Callable
    group: str = "surface"
    variables: str = r"sst\d*"  # a pattern of those that it reads
    is_local: bool = True  # a latitude's results depend only on those near it
    is_rated: bool = True
    whole: tuple = ()  # dimensions that Dask must not cut
    cdo: str = ""  # {0} is the cube, and {index} the index at every place
    as_cdo: Callable | None = None  # what CDO computes, where that differs a little
    for_peers: Callable | None = None  # a spelling that suits them better
    others: list = field(default_factory=list)

    def reads(self, ds):
        return [name for name in ds if re.fullmatch(self.variables, name)]

    def respelled(self, analysis):
        self.others.append(analysis)
        return self

    def best_for_peers(self, analysis):
        self.for_peers = analysis
        return self.respelled(analysis)


def row(name, *data, **traits):
    return lambda analysis: ROWS.setdefault(name, Row(analysis, *data, **traits))


def sst(ds):
    """The cube, or all of them if there are several."""
    return ds.drop_vars(["index", "region"], errors="ignore") if "sst1" in ds else ds.sst


def each(x, function):
    return x.map(function) if isinstance(x, xr.Dataset) else function(x)


@row("One plain scan", is_rated=False)
def scan(ds):
    return sst(ds).max("time")


@row("Monthly climatology", cdo="-ymonmean {0}")
def monthly(ds):
    return sst(ds).groupby("time.month").mean()


@monthly.respelled
def _(ds):
    months = [sst(ds).sel(time=ds.time.dt.month == m).mean("time") for m in range(1, 13)]
    return xr.concat(months, xr.Variable("month", np.arange(1, 13)))


def by_date(ds):
    return sst(ds).groupby(ds.time.dt.month * 100 + ds.time.dt.day).mean()


@row("Day-of-year climatology", cdo="-ydaymean {0}", as_cdo=by_date)
def daily(ds):
    return sst(ds).groupby("time.dayofyear").mean()


@daily.respelled
def _(ds):
    days = sst(ds).groupby(ds.time.dt.dayofyear)
    return days.sum(min_count=1) / days.count().astype("f4")


@row("Deviation of monthly anomalies", cdo="-timstd -ymonsub {0} -ymonmean {0}")
def anomalies(ds):
    months = sst(ds).groupby("time.month")
    return (months - months.mean()).std("time")


@anomalies.respelled
def _(ds):
    normals = sst(ds).groupby("time.month").mean().sel(month=ds.time.dt.month)
    return np.sqrt((sst(ds) - normals).var("time"))


@row("Resample", cdo="-monmean {0}")
def resample(ds):
    return sst(ds).resample(time="MS").mean()


@row("Rolling mean, then its maximum", whole=("time",))
def rolling(ds):
    windows = sst(ds).rolling(time=WINDOW, min_periods=WINDOW * 2 // 3, center=True)
    return windows.mean().max("time")


@rolling.respelled
def _(ds):
    windows = sst(ds).rolling(time=WINDOW, center=True).construct("window")
    return windows.mean("window").where(windows.count("window") >= WINDOW * 2 // 3).max("time")


@row("Mean weighted by cos(latitude)", is_local=False, cdo="-fldmean {0}")
def weighted(ds):
    return sst(ds).weighted(np.cos(np.deg2rad(ds.lat))).mean(("lat", "lon"))


@weighted.best_for_peers
def _(ds):
    x, weights = sst(ds), np.cos(np.deg2rad(ds.lat))
    return (x.sum("lon") * weights).sum("lat") / (x.count("lon") * weights).sum("lat")


@weighted.respelled
def _(ds):
    x, weights = sst(ds), np.cos(np.deg2rad(ds.lat))
    return (x * weights).sum(("lat", "lon")) / (x.notnull() * weights).sum(("lat", "lon"))


@row("Correlation with an index", variables=r"sst\d*|index", cdo="-timcor {0} {index}")
def correlation(ds):
    return each(sst(ds), lambda x: xr.corr(x, ds["index"], dim="time"))


@correlation.respelled
def _(ds):
    x, y = sst(ds), sst(ds).notnull().where(sst(ds).notnull()) * ds["index"]
    products = (x - x.mean("time")) * (y - y.mean("time"))
    return products.mean("time") / (x.std("time") * y.std("time"))


@row("A percentile over time", whole=("time",))
def percentile(ds):
    return sst(ds).quantile(0.9, "time")


@row("Coarsen")
def coarsen(ds):
    return sst(ds).coarsen(lat=4, lon=4).mean()


@coarsen.respelled
def _(ds):
    blocks = sst(ds).coarsen(lat=4, lon=4).construct(lat=("lat", "y"), lon=("lon", "x"))
    return blocks.mean(("y", "x"))


@row("Means by a raster of regions", is_local=False, variables=r"sst\d*|region")
def regions(ds):
    return sst(ds).groupby(ds.region.compute()).mean()


@regions.respelled
def _(ds):
    return sst(ds).groupby(ds.region).mean()


@row(
    "Mean, deviation, minimum and maximum",
    cdo="-merge [ -timmean {0} -setname,b -timstd {0} "
    "-setname,c -timmin {0} -setname,d -timmax {0} ]",
)
def statistics(ds):
    cubes = sst(ds) if "sst1" in ds else {"sst": ds.sst}
    names = "mean", "std", "min", "max"
    return xr.Dataset({f"{k} {op}": getattr(cubes[k], op)("time") for k in cubes for op in names})


@row("Quadratic means", "levels", "u|v", cdo="-timmean -expr,uu=u*u;vv=v*v;uv=u*v {0}")
def quadratic(ds):
    return xr.Dataset({"uu": ds.u**2, "vv": ds.v**2, "uv": ds.u * ds.v}).mean("time")


@row("Eddy fluxes", "levels", "u|v|w|t", whole=("lon",))
def fluxes(ds):
    means = ds.mean("lon")
    eddies = ds - means
    products = {"uv": eddies.u * eddies.v, "vt": eddies.v * eddies.t, "uw": eddies.u * eddies.w}
    return means.merge(xr.Dataset(products).mean("lon")).resample(time="D").mean()


def triangle():
    return xr.DataArray(31 - abs(np.arange(-30, 31)), dims="window").astype("f4")


def wrapped_days(ds):
    return sst(ds).groupby("time.dayofyear").mean().pad(dayofyear=30, mode="wrap")


@row("Smoothed climatology", whole=("time",))
def smoothed(ds):
    windows = wrapped_days(ds).rolling(dayofyear=61, center=True).construct("window")
    return windows.weighted(triangle()).mean("window").isel(dayofyear=slice(30, -30))


@smoothed.best_for_peers
def _(ds):
    """One product with a banded matrix, where the windows would take 61 times the memory."""
    days = sst(ds).groupby("time.dayofyear").mean()
    length = days.sizes["dayofyear"]
    apart = (np.arange(length)[:, None] - np.arange(length) + 30) % length
    band = np.where(apart <= 60, triangle().values[np.minimum(apart, 60)], 0)
    band = xr.DataArray(band, dims=("day", "dayofyear"))

    def smooth(x):
        present = x.notnull().astype(x.dtype)
        return xr.dot(band, x.fillna(0), optimize=True) / xr.dot(band, present, optimize=True)

    return each(days, smooth).rename(day="dayofyear")


def bilinear(old, new):
    at = np.interp(np.linspace(0, 1, new), np.linspace(0, 1, old), np.arange(old))
    left = np.minimum(at.astype(int), old - 2)
    places = np.tile(np.arange(new), 2), np.concatenate([left, left + 1])
    return scipy.sparse.csr_array((np.concatenate([left + 1 - at, at - left]), places), (new, old))


def regridded(ds, dask):
    ny, nx = ds.sizes["lat"] // 3 or 1, ds.sizes["lon"] // 3
    weights = scipy.sparse.kron(bilinear(ds.sizes["lat"], ny), bilinear(ds.sizes["lon"], nx), "csr")
    weights = weights.astype("f4")
    weights.eliminate_zeros()  # SciPy would multiply land by those that are stored

    def regrid(planes):
        flat = planes.reshape(-1, weights.shape[1])
        if isinstance(flat, np.ndarray):  # SciPy would transpose them all
            return np.stack([weights @ plane for plane in flat]).reshape(*planes.shape[:-2], ny, nx)
        return (flat @ weights.T).reshape(*planes.shape[:-2], ny, nx)

    options = {"input_core_dims": [["lat", "lon"]], "output_core_dims": [["y", "x"]], "dask": dask}
    options["dask_gufunc_kwargs"] = {"output_sizes": {"y": ny, "x": nx}}
    return each(sst(ds), lambda x: xr.apply_ufunc(regrid, x, output_dtypes=[x.dtype], **options))


@row("Regridding", is_local=False, whole=("lat", "lon"))
def regridding(ds):
    return regridded(ds, "allowed")


@regridding.best_for_peers
def _(ds):
    return regridded(ds, "parallelized")
