"""Importing Zarr stores, beside the ways of copying them into tensordb through Python."""

import argparse
import os
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import xarray as xr
from remote import make_field

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build" / "python"))

import tensordb
import tensordb.xarray

LZ4 = {"compressors": [numcodecs.Blosc("lz4")]}
PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
STORES = {
    "Zarr 3, Zstandard, chunks of 2 MiB": (3, {"chunks": (32, 128, 128)}),
    "Zarr 3, Zstandard, shards of 64 KiB chunks": (
        3,
        {"chunks": (16, 32, 32), "shards": (64, 256, 256)},
    ),
    "Zarr 2, Blosc LZ4, chunks of 2 MiB": (2, {"chunks": (32, 128, 128), **LZ4}),
    "Zarr 2, Blosc LZ4, chunks of 128 KiB": (2, {"chunks": (8, 64, 64), **LZ4}),
    "Zarr 2, Blosc LZ4, packed as int16": (2, {"chunks": (32, 128, 128), **LZ4, **PACKED}),
}


def through_xarray(prepare):
    return lambda db, path: tensordb.xarray.store(prepare(xr.open_zarr(path, chunks=None)), db)


WAYS = {
    "import": lambda db, path: db.import_file(path),
    "in blocks": through_xarray(lambda data: data),
    "Dask": lambda db, path: tensordb.xarray.store(xr.open_zarr(path, chunks="auto"), db),
    "all in memory": through_xarray(xr.Dataset.load),
}


def time_once(way, folder, expected):
    """Seconds on the clock and of the processors, with the commit."""
    with tensordb.open(folder / "x.tdb") as db:
        start = np.array([time.perf_counter(), time.process_time()])
        way(db, folder / "a.zarr")
        taken = np.array([time.perf_counter(), time.process_time()]) - start
        np.testing.assert_array_equal(db["a"][:, 77], expected)
    (folder / "x.tdb").unlink()
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=256, help="of 1 MiB each")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the stores whose titles have this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    data = xr.Dataset({"a": (("time", "y", "x"), make_field(options.days))})
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        folder = Path(name)
        for title, (version, encoding) in STORES.items():
            if options.only not in title:
                continue
            data.to_zarr(folder / "a.zarr", zarr_format=version, encoding={"a": encoding})
            expected = xr.open_zarr(folder / "a.zarr", chunks=None).a[:, 77].values
            os.sync()
            rounds = [
                [time_once(way, folder, expected) for way in WAYS.values()]
                for _ in range(options.repeats)
            ]
            best = np.min(rounds, axis=0)
            print(title)
            for way, taken in zip(WAYS, best, strict=True):
                (wall, cpu), ratios = taken, taken / best[0]
                print(f"  {way:14} {wall:.2f} s, {ratios[0]:.1f}x;", end=" ")
                print(f"processors {cpu:.2f} s, {ratios[1]:.1f}x")
            shutil.rmtree(folder / "a.zarr")


if __name__ == "__main__":
    main()
