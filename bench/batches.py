"""Time shuffled batches beside h5py, and measure how well they are mixed.

    PYTHONPATH=build/python python bench/batches.py [--cells 100000] [--table 400000]

The count matrix has 1,000 entries a row, and the table 128 float32 columns. Each rate is of the
best of three epochs, by the clock and by the processor time of all threads. A batch is checked.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse
import tensordb

BATCH, GENES, ENTRIES, WIDTH, CLASSES = 256, 25_000, 1000, 128, 20
DISTINCT_CELLS = 10_000  # that the count matrix repeats


def counts(cells: int, rng: np.random.Generator) -> Any:
    """Each entry lies in a stretch of genes of its own. Their lengths are skewed."""
    lengths = 1 + rng.geometric(ENTRIES / (GENES - ENTRIES), ENTRIES).astype(np.int32)
    columns = np.cumsum(lengths) - lengths + rng.random((cells, ENTRIES), np.float32) * lengths
    values = np.floor(1 + 1.5 * rng.standard_exponential(columns.size, np.float32))
    parts = values, columns.astype(np.int32).ravel(), np.arange(cells + 1) * ENTRIES
    return scipy.sparse.csr_array(parts, (cells, int(lengths.sum()) + 1))


def report(name: str, rows: int, epoch: Callable[[], Iterable[Any]]) -> None:
    times = []
    for _ in range(3):
        clock, processor = time.perf_counter(), time.process_time()
        assert sum(batch.shape[0] for batch in epoch()) == rows
        times.append((time.perf_counter() - clock, time.process_time() - processor))
    by_clock, by_processor = rows / np.min(times, axis=0)
    print(f"{name:36}{by_clock:14,.0f}{by_processor:14,.0f}")


def time_batches(name: str, tensor: Any, original: Any, **options: Any) -> None:
    batch, rows = next(tensor.batches(BATCH, shuffle=True, seed=0, rows=True, **options))
    assert (batch != original[rows % original.shape[0]]).sum() == 0
    report(name, len(tensor), lambda: tensor.batches(BATCH, shuffle=True, **options))


def time_h5py(table: Any, path: Path, rng: np.random.Generator) -> None:
    """Uncompressed and contiguous, with the sorted indices that it needs."""
    picks = np.sort(rng.permutation(len(table))[: 200 * BATCH].reshape(-1, BATCH))
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("table", data=table)
        report("table, h5py", picks.size, lambda: (stored[rows] for rows in picks))


def mixing(order: Any) -> tuple[float, float, float]:
    """Of rows sorted into equal classes: the fewest classes in a batch; the share of a batch that
    is in the wrong class, against the whole; and that of neighbours that come within 32 batches."""
    full = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH) * CLASSES // len(order)
    tallies = np.array([np.bincount(batch, minlength=CLASSES) for batch in full])
    distance = np.abs(tallies / BATCH - 1 / CLASSES).sum(axis=1).mean() / 2
    near = (np.abs(np.diff(np.argsort(order))) < 32 * BATCH).mean()
    return (tallies > 0).sum(axis=1).min(), distance, near


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--table", type=int, default=400_000)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "batches.tdb")
        print(f"{'Shuffled rows a second':36}{'clock':>14}{'processor':>14}")
        with tensordb.open(path) as db:
            db["part"] = matrix = counts(DISTINCT_CELLS, rng)
            db["X"] = np.concatenate([db["part"]] * -(-args.cells // DISTINCT_CELLS))[: args.cells]
            time_batches("counts", db["X"], matrix)
            time_batches("counts, run=1", db["X"], matrix, run=1)
            db["table"] = table = rng.standard_normal((args.table, WIDTH), np.float32)
            time_batches("table", db["table"], table)
            time_batches("table, run=1", db["table"], table, run=1)
            time_h5py(table, Path(folder, "table.h5"), rng)
        with tensordb.open(path, memory=8 << 20) as db:
            time_batches("table, memory=8 MiB", db["table"], table)
            print(f"\n{'Mixing':36}{'classes':>14}{'distance':>14}{'near':>14}")
            epoch = db["table"].batches(BATCH, shuffle=True, seed=0, rows=True)
            orders = {
                "table, memory=8 MiB": np.concatenate([rows for _, rows in epoch]),
                "a uniform permutation": rng.permutation(len(table)),
            }
            for name, order in orders.items():
                classes, distance, near = mixing(order)
                print(f"{name:36}{classes:14}{distance:14.1%}{near:14.1%}")


if __name__ == "__main__":
    main()
