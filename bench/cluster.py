"""The processor time of the process that commits, when Dask's workers encode and when it does."""

import argparse
import logging
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask.array as da
import distributed
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "build" / "python"))
os.environ["PYTHONPATH"] = sys.path[0]

import tensordb  # noqa: E402

SIDE, DAYS_IN_BLOCK = 512, 32


def make_block(block, block_id=None):
    y, x = np.mgrid[:SIDE, :SIDE].astype("f4") / SIDE
    noise = np.random.default_rng(block_id).standard_normal(block.shape, "f4")
    return noise + 280 + 10 * np.sin(6 * x) * np.cos(4 * y)


def measure(array, options):
    """The least of three: seconds of this process's threads, and of the clock."""
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
            began = np.array([time.process_time(), time.perf_counter()])
            tensordb.dask.store(array, f"{folder}/x.tdb", "a", **options)
            runs.append([time.process_time(), time.perf_counter()] - began)
            size = Path(folder, "x.tdb").stat().st_size
    return "{:.2f} s of processor time in {:.2f} s, {:.0f} MB".format(*np.min(runs, 0), size / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=1024, help="of 1 MiB each")
    days = parser.parse_args().days
    blank = da.empty((days, SIDE, SIDE), dtype="f4", chunks=(DAYS_IN_BLOCK, -1, -1))
    local = {"dashboard_address": "127.0.0.1:0"}
    cluster = distributed.SubprocessCluster(
        host="127.0.0.1", n_workers=2, worker_kwargs=local, silence_logs=logging.ERROR, **local
    )
    with cluster, distributed.Client(cluster):
        array = blank.map_blocks(make_block, meta=blank._meta).persist()
        distributed.wait(array)
        for row, options in {"Exact": {}, "Within 0.01": {"tolerance": 0.01}}.items():
            print(f"{row}, encoded by the workers: {measure(array, options)}")
            with mock.patch.object(tensordb._writer, "Form", lambda *_: None):
                print(f"{row}, encoded by the writer: {measure(array, options)}")


if __name__ == "__main__":
    main()
