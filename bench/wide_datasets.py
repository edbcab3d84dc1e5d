"""The part of wide.py that imports, appends and updates labelled datasets from NetCDF files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from wide_timing import in_c, in_tool, show, tensordb, timed, walk

PACKING = {"dtype": "i2", "scale_factor": 0.0017, "add_offset": 1000.0, "_FillValue": -32768}


def write_part(path: Path, days: range, plane: tuple[int, int], count: int, encoding: Any) -> None:
    coords = {"time": np.datetime64("1991-01-01", "s") + np.array(days, "m8[D]")}
    coords |= {"y": np.arange(plane[0], dtype=float), "x": np.arange(plane[1], dtype=float)}
    cubes = {
        f"v{i}": xr.Variable(list(coords), walk((len(days), *plane)), encoding=encoding)
        for i in range(count)
    }
    xr.Dataset(cubes, coords).to_netcdf(path)


def show_write(db: Any, label: str, file: Path, how: str, group: str) -> None:
    """Each route has a group of its own. The note is the time through `tensordb.xarray.store`."""

    def in_xarray() -> None:
        options: Any = {"append_dim": "time"} if how == "append" else {"region": "auto"}
        with xr.open_dataset(file) as ds:
            tensordb.xarray.store(ds, db, group=f"{group}/xarray", **options)

    along: Any = {"append_dim": "time"} if how == "append" else {}
    flag = "--append=time" if how == "append" else "--update"
    os.sync()
    show(
        label,
        timed(lambda: db.import_file(file, prefix=f"{group}/python/", if_exists=how, **along)),
        in_c(db, f"{how}-file", file, f"{group}/c/"),
        in_tool(db, "import", file, "--prefix", f"{group}/tool/", flag),
        note=f"xarray {timed(in_xarray):.0f}",
    )


def datasets(db: Any) -> None:
    """Times include the commit, and for C and the tool, loading the libraries that read NetCDF."""
    file = Path(db.path).with_name("part.nc")
    for label, plane, count, encoding in [
        ("small", (9, 12), 1, {}),
        ("large", (180, 360), 1, {}),
        ("small packed", (9, 12), 1, PACKING),
        ("large packed", (180, 360), 1, PACKING),
        ("200 small variables", (2, 3), 200, {}),
        ("200 variables", (18, 18), 200, {}),
    ]:
        for step, days, how in [
            ("import 180 days", range(180), "append"),
            ("append 180 days", range(180, 360), "append"),
            ("append a day", range(360, 361), "append"),
            ("update 180 days", range(90, 270), "update"),
            ("update a day", range(50, 51), "update"),
        ]:
            write_part(file, days, plane, count, encoding)
            show_write(db, f"{label}: {step}", file, how, label.replace(" ", "_"))
