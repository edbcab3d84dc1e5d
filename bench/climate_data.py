"""The data of the climate benchmark, and the ways in which options vary it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensordb
import xarray as xr

GROUPS = "surface", "levels"
LEVELS = 4
FIELDS = "uvwt"


class Variant(NamedTuple):
    size: int = 600_000_000  # of the cube as float32
    dtype: str = "float32"
    time_last: bool = False
    levels: int = 0
    hours: int = 24
    regions: int = 20
    variables: int = 1
    field: str = ""

    @property
    def name(self):
        changed = [k for k in self._fields[1:] if getattr(self, k) != self._field_defaults[k]]
        words = [f"{key}={Path(str(getattr(self, key))).name}" for key in changed]
        return "-".join([f"climate-{self.size / 1e6:.0f}MB", *words])


def grid(cells):
    ny = max(round((cells / 2) ** 0.5 / 4), 2) * 4
    return {"lat": np.linspace(-88, 88, ny), "lon": np.arange(2 * ny) * 180 / ny}


def surface_coords(variant):
    days = 365 * (4 if variant.size < 300e6 else 10 if variant.size < 3e9 else 30)
    steps = max(days, 2 * 365 * 24 // variant.hours)
    coords = {"time": pd.date_range("1991-01-01", periods=steps, freq=f"{variant.hours}h")}
    if variant.levels:
        coords["level"] = np.arange(variant.levels)
    return coords | grid(variant.size / 4 / steps / (variant.levels or 1) / variant.variables)


def noise(db, kind, coords, seed):
    return db.call(kind, shape=tuple(map(len, coords.values())), seed=seed, dtype="f4")


def made_up(db, coords, seed):
    """Sea temperatures to a hundredth of a degree, with land and some gaps."""
    lat, lon = np.deg2rad(coords["lat"])[:, None], np.deg2rad(coords["lon"])
    land = np.sin(2 * lon) * np.cos(3 * lat) > 0.45
    years = (coords["time"] - coords["time"][0]).days.values / 365.25
    season = np.cos(years * 2 * np.pi).astype("f4").reshape(-1, *[1] * (len(coords) - 1))
    base = np.where(land, np.nan, 272 + 30 * np.cos(lat)).astype("f4")
    sst = noise(db, "normal", coords, seed) * 0.5 + base
    sst = (sst + db.call("array", season) * np.sin(lat).astype("f4")).round(2)
    return np.where(noise(db, "uniform", coords, seed + 1) < 0.005, np.nan, sst)


def repeated(db, coords, path):
    """The largest variable of a NetCDF file, over and over along each axis."""
    values = max(xr.load_dataset(path).data_vars.values(), key=np.size).values.astype("f4")
    cube = db.call("array", values.reshape(-1, *[1] * (len(coords) - 3), *values.shape[-2:]))
    for axis, labels in enumerate(coords.values()):
        cube = np.take(cube, np.arange(len(labels)) % cube.shape[axis], axis)
    return cube


def put(db, name, values, coords, variant, offset=0):
    if variant.time_last:
        values = np.moveaxis(values, 0, -1)
        coords = {dim: coords[dim] for dim in [*list(coords)[1:], "time"]}
    if variant.dtype == "packed":
        steps = np.where(np.isnan(values), -32768, np.rint((values - offset) * 100))
        db[name] = steps.astype("i2")
        packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(offset)}
        db[name].attrs.update(packing, _FillValue=np.int16(-32768))
    else:
        db[name] = values.astype(variant.dtype)
    db[name].dims = coords


def create_store(path, variant):
    """A cube of the surface; and four fields with levels, which take as much together."""
    surface = surface_coords(variant)
    ny, nx, steps = (len(surface[dim]) for dim in ("lat", "lon", "time"))
    across = int(np.ceil(variant.regions**0.5))
    rows = np.arange(ny)[:, None] * -(-variant.regions // across) // ny
    regions = (rows * across + np.arange(nx) * across // nx).astype("i4")
    index = np.random.default_rng(0).normal(size=steps).astype("f4")
    others = {"index": ("time", index), "region": (("lat", "lon"), regions)}
    tensordb.xarray.store(xr.Dataset(others, surface), path, group="surface")

    times = pd.date_range("1991-01-01", periods=steps // 4, freq=f"{min(variant.hours, 6)}h")
    upper = {"time": times, "level": np.arange(LEVELS)}
    upper |= grid(variant.size / 4 / len(FIELDS) / LEVELS / len(times))
    tensordb.xarray.store(xr.Dataset(coords=upper), path, group="levels")

    with tensordb.open(path) as db:
        for k in range(variant.variables):
            field = variant.field
            sst = repeated(db, surface, field) if field else made_up(db, surface, 10 + 2 * k)
            put(db, f"surface/sst{k or ''}", sst, surface, variant, offset=280)
        for seed, name in enumerate(FIELDS, 3):
            values = (noise(db, "normal", upper, seed) * 3 + seed).round(2)
            put(db, f"levels/{name}", values, upper, variant)
