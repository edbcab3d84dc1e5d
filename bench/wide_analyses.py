"""The parts of wide.py that time analyses: of labelled cubes, of many labels, and of matrices."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr
from wide_timing import ROOT, rng, show, show_cold, show_query, tensordb, timed, walk

ANALYSES = [
    "a.nanmax('time')",
    "a.groupby('time.month').nanmean()",
    "a.groupby('time.dayofyear').nanstd()",
    "a.groupby('time.month').nanmedian()",
    "a.groupby(zone=zone).nanmean()",
    "a.resample(time='W').nanmax()",
    "(a.groupby('time.month') - a.groupby('time.month').nanmean()).nanstd('time')",
    "a.coarsen(y=3, x=3).nanmean().nanmax('time')",
    "a.rolling(time=3).mean().nanmax('time')",
    "a.rolling(time=1000, min_periods=1).nanmean().nanmax('time')",
    "a.rolling(time=31, min_periods=1).nanmedian().nanmax('time')",
    "nanpercentile(a, 90, axis='time')",
    "nanmax(a.ffill('time') - a.shift(time=1), axis='time')",
    "nanmax(nancumsum(a, axis='time'), axis='time')",
    "histogram(a, 100, (900, 1100))[0]",
    "a.sel(time=slice('1991-02', '1991-03')).nanmean('time')",
    "a.sel(y=17.2, x=30.7, method='nearest').copy()",
]


# A scan, groups, two passes, a window, order, and one series.
FEW_ANALYSES = [ANALYSES[i] for i in (0, 1, 6, 8, 11, 16)]
CUBES = {"small": (1100, 9, 12), "large": (1100, 120, 180)}
IMAGE = ROOT.parent / "shared/data/netcdf/iris_toa_brightness_stereographic.nc"


def store_cube(db: Any, a: np.ndarray, dims: Any = ("time", "y", "x"), unit: str = "days") -> None:
    """As `a`, with its labels and `zone`, in place of all that the store has."""
    sizes = dict(zip(dims, a.shape))
    with db.write() as tx:
        for name in list(tx):
            del tx[name]
        for dim, length in sizes.items():
            tx.store(dim, np.arange(length, dtype=float), dims=[dim])
        tx["time"].attrs["units"] = f"{unit} since 1991-01-01"
        tx.store("a", a, dims=dims)
        zones = np.add.outer(np.arange(sizes["y"]) * 100, np.arange(sizes["x"]) * 2 // 3)
        tx.store("zone", zones % 10_000, dims=["y", "x"])


def show_few(db: Any, label: str) -> None:
    note = f"ratio {db['a'].nbytes / db['a'].stored_bytes:.2f}"
    for text in FEW_ANALYSES:
        show_query(db, label, text, note)


def analyses(db: Any) -> None:
    """On 35 million cells but for the first; `zone` has up to 10,000 groups."""
    cubes = [
        ("small", np.float32, "days", {"time": 1100, "y": 9, "x": 12}),
        ("daily", np.float32, "days", {"time": 2200, "y": 105, "x": 150}),
        ("float64", np.float64, "days", {"time": 2200, "y": 105, "x": 150}),
        ("int16", np.int16, "days", {"time": 2200, "y": 105, "x": 150}),
        ("time last", np.float32, "days", {"y": 105, "x": 150, "time": 2200}),
        ("levels", np.float32, "days", {"time": 1100, "z": 7, "y": 60, "x": 75}),
        ("hourly", np.float32, "hours", {"time": 35000, "y": 30, "x": 33}),
    ]
    for label, dtype, unit, sizes in cubes:
        store_cube(db, walk(tuple(sizes.values()), dtype), list(sizes), unit)
        for text in ANALYSES:
            show_query(db, label, text)


def labels(db: Any) -> None:
    count = 10**6
    order = rng.permutation(count)
    show(
        "a million texts: store",
        timed(lambda: db.store("id", [f"cell-{i}" for i in order], dims=["id"])),
    )
    db.store("number", order, dims=["number"])
    db.store("kind", [f"kind-{i % 10_000}" for i in order], dims=["id"])
    db.store("v", walk((count,)), dims=["id"])
    db.store("w", walk((count,)), dims=["number"])
    for text in [
        "v.sel(id='cell-777')",
        "w.sel(number=777)",
        "v.sel(id=id[:100000:10]).copy()",
        "w.sel(number=arange(10000)).copy()",
        "v.groupby(kind=kind).mean()",
        "v.groupby(kind=kind).median()",
        "unique(kind, return_counts=True)[1]",
        "isin(id, kind).sum()",
        "argsort(id)",
    ]:
        show_query(db, "a million labels", text)


def algebra(db: Any) -> None:
    """Twenty components stand out of the noise."""
    for rows, columns, density in [
        (1000, 50, 1),
        (100_000, 100, 1),
        (100, 100_000, 1),
        (4000, 1500, 1),
        (1000, 200, 0.05),
        (100_000, 1000, 0.03),
        (10_000, 10_000, 0.01),
    ]:
        left, right = (rng.standard_normal((n, 20), np.float32) for n in (rows, columns))
        left *= 0.8 ** np.arange(20)
        if density == 1:
            db["m"] = left @ right.T + 0.1 * rng.standard_normal((rows, columns), np.float32)
        else:
            i, j = (rng.integers(0, n, int(rows * columns * density)) for n in (rows, columns))
            values = np.einsum("ek,ek->e", left[i], right[j])
            db["m"] = scipy.sparse.coo_array((values, (i, j)), shape=(rows, columns))
        label = f"{'dense' if density == 1 else 'sparse'} {rows} x {columns}"
        for text in ["svd(m, 5)[0]", "pca(m, 5)[0]", *["cov(m, rowvar=False)"] * (columns <= 2000)]:
            show_query(db, label, text)


def packed(db: Any) -> None:
    """A file of int16 with a scale and an offset, beside the same values as plain floats."""
    file = Path(db.path).with_name("packed.nc")
    packing = {"dtype": "i2", "scale_factor": np.float32(0.0017), "add_offset": np.float32(1000)}
    for size, shape in CUBES.items():
        cube = xr.Variable(
            ("time", "y", "x"), walk(shape), encoding=packing | {"_FillValue": -32768}
        )
        xr.Dataset({"a": cube}).to_netcdf(file)
        store_cube(db, xr.load_dataset(file).a.values)
        show_few(db, f"{size} floats")
        del db["a"]  # or its blocks, which have the same values, would stay
        db.import_file(file)
        show_few(db, f"{size} packed")


def variables(db: Any) -> None:
    """200 of them, beside one that has all their cells. The note is the time through xarray."""
    in_xarray = {
        "{0}.nanmax('time')": lambda ds: ds.max("time"),
        "{0}.groupby('time.month').nanmean()": lambda ds: ds.groupby("time.month").mean(),
        "{0}.rolling(time=3).mean().nanmax('time')": lambda ds: (
            ds.rolling(time=3).mean().max("time")
        ),
    }
    for size, (steps, ny, nx) in {"small": (365, 2, 3), "large": (1100, 9, 12)}.items():
        for count in (1, 200):
            store_cube(db, walk((steps, ny * 200 // count, nx)))
            names = ["a", *(f"a{i}" for i in range(1, count))]
            with db.write() as tx:
                del tx["zone"]
                for name in names[1:]:
                    tx.store(name, walk((steps, ny, nx)), dims=["time", "y", "x"])
            for text, work in in_xarray.items():
                note = timed(lambda: work(tensordb.xarray.open(db.path)).compute(), 2)  # noqa: B023
                whole = f"stack([{', '.join(map(text.format, names))}])"
                show_query(
                    db,
                    f"{size}, {count} of {text.format('a')}",
                    whole,
                    f"xarray {note:.0f}",
                    spelled=False,
                )


def real_field(db: Any) -> None:
    """A satellite's image that drifts east, which is stored with Zstandard."""
    if not IMAGE.exists():
        print(f"real_field is skipped: there is no {IMAGE}")
        return
    image = xr.load_dataset(IMAGE)["data"].values
    for size, part, steps in [("small", image[64:96, 96:128], 100), ("large", image, 580)]:
        store_cube(db, np.stack([np.roll(part, 7 * step, 1) for step in range(steps)]))
        show_few(db, f"{size} image")


def cold_analyses(db: Any) -> None:
    for size, shape in CUBES.items():
        path = str(Path(db.path).with_name(f"{size}.tdb"))
        with tensordb.open(path) as own:
            store_cube(own, walk(shape))
        show_cold(path, f"{size}, cold", FEW_ANALYSES)
