"""The same work on each instruction set that this processor has.

    ./dev bench isas [PATTERN]

Each has a process of its own, and they take turns at every row. A time is the least processor time
of one thread over several turns. All must give the same answer, bit for bit.
"""

import hashlib
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workloads import field, photons

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "build" / "python"))

import tensordb  # noqa: E402

ISAS = ["portable", "neon", "avx2", "avx512"]
TURNS = 7
ROWS = [
    "stored = a[:, ::-1]",
    "max(a, axis=-1)",
    "max(doubles, axis=-1)",
    "max(counts, axis=-1)",
    "max(rounded, axis=-1)",
    "mean(a, axis=0)",
    "std(a, axis=-1)",
    "argmax(a, axis=-1)",
    "sum(a * a[0], axis=-1)",
    "sum(where(a > 280, a * 2 + 1, 0))",
    "sum(exp(a / 300))",
    "sum(sin(doubles))",
    "max(a.rolling(x=30).mean(), axis=-1)",
    "median(a, axis=-1)",
]


def make(path):
    a = field(8, 0)
    with tensordb.open(path) as db:
        db.store("a", a, dims=("time", "y", "x"))
        db.store("doubles", a + np.random.default_rng(0).normal(0, 1e-3, a.shape))
        db.store("counts", photons(8))
        db.store("rounded", a, tolerance=0.025)


def measure(path, row):
    """Opens the store anew, so that no result is remembered."""
    with tensordb.open(path, threads=1) as db:
        start = time.process_time()
        if " = " in row:
            with db.write() as tx:
                tx.exec(row)
                seconds, answer = time.process_time() - start, np.asarray(tx["stored"])
                del tx["stored"]
        else:
            answer = np.asarray(db.query(row))
            seconds = time.process_time() - start
    return seconds, hashlib.sha256(answer.tobytes()).digest()


def start_workers():
    workers = {}
    for isa in ISAS:
        os.environ["TENSORDB_ISA"] = isa
        if isa in subprocess.check_output([ROOT / "build" / "tensordb", "--version"], text=True):
            workers[isa] = multiprocessing.get_context("spawn").Pool(1)
    return workers


def main():
    workers = start_workers()
    print("| Milliseconds |", " | ".join(workers), "|\n|---|" + "--:|" * len(workers))
    with tempfile.TemporaryDirectory() as folder:
        make(path := f"{folder}/x.tdb")
        for row in filter(re.compile("".join(sys.argv[1:])).search, ROWS):
            turns = [
                [w.apply(measure, (path, row)) for w in workers.values()] for _ in range(TURNS)
            ]
            assert len({digest for turn in turns for _, digest in turn}) == 1, row
            times = np.min([[seconds for seconds, _ in turn] for turn in turns], axis=0)
            print(f"| `{row}` |", " | ".join(f"{t * 1e3:.1f}" for t in times), "|", flush=True)


if __name__ == "__main__":
    main()
