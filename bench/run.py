"""Time tensordb beside its peers, check every answer, and print a table in Markdown."""

import argparse
import importlib.metadata
import json
import math
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import workloads
from workloads import Row

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(Path(os.environ.get("TENSORDB_BUILD", ROOT / "build")) / "python"))

import systems  # noqa: E402
from report import Results, print_report, save_chart  # noqa: E402

REPEATS = 3
HOPELESS = 2  # a peer this many times slower than the best so far is not tried again


def anonymous_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssAnon:")[1].split()[0])


def peak_memory(work: Callable[[], Any]) -> int:
    """What `work` adds to the process, its result included. Sampling costs time, so this is a run
    of its own."""
    samples, done = [anonymous_memory()], threading.Event()

    def sample() -> None:
        while not done.wait(0.002):
            samples.append(anonymous_memory())

    sampler = threading.Thread(target=sample)
    sampler.start()
    work()
    done.set()
    sampler.join()
    return max(samples) - samples[0]


def check(system: systems.System, row: Row, got: Any, expected: Any) -> None:
    for a, b in zip(*(x if isinstance(x, list) else [x] for x in (got, expected)), strict=True):
        a, b = (x.toarray() if scipy.sparse.issparse(x) else np.asarray(x) for x in (a, b))
        if a.shape == b.shape and np.array_equal(a, b):
            continue
        # Peers that add up in float32 are less exact than tensordb has to be.
        tolerance = 1e-5 if isinstance(system, systems.Tensordb) else 2e-2
        if not np.allclose(a.reshape(b.shape), b, rtol=tolerance, atol=tolerance):
            raise SystemExit(f"{system.name} is wrong on {row.name}")


class Bench:
    """One set of data and rows."""

    def __init__(self, folder: Path, data: dict[str, Any], rows: list[Row], results: Results):
        self.folder, self.data, self.rows, self.results = folder, data, rows, results
        self.reference = systems.InMemory(folder / f"memory-{next(iter(data))}", data)
        for name in data:
            self.reference.ingest(name)
        self.answers: dict[tuple[str, int], Any] = {}

    def answer(self, row: Row, seed: int) -> Any:
        key = (row.name, seed if row.calls > 1 else 0)
        if key not in self.answers:
            exact = systems.Exact(self.reference)
            self.answers[key] = row.run(exact, np.random.default_rng(seed))
        return self.answers[key]

    def attempt(self, system: Any, row: Row, seed: int) -> float:
        if row.writes and row.calls == 1:
            system.discard(system.main if row is self.rows[0] else "c")
            os.sync()
        start = time.perf_counter()
        got = row.run(system, np.random.default_rng(seed))
        seconds = (time.perf_counter() - start) / row.calls
        if not row.writes:
            check(system, row, got, self.answer(row, seed))
        elif row.name.startswith("store"):
            a = self.data["a"]
            expected = a[3, :64] - a[:, :64].mean(axis=0, dtype="f8").astype("f4")
            check(system, row, system.anomaly(np.s_[3, :64]), expected)
        elif row.calls > 1:
            place = np.random.default_rng(seed).integers(0, system.shape, (20, 3))[-1]
            check(system, row, system.read(tuple(map(int, place))), np.float32(280.5))
        return seconds

    def time(self, system: systems.System, row: Row) -> None:
        times = self.results.times.setdefault(row.name, {})
        best_peer = min((times[name] for name in self.results.peers(row.name)), default=math.inf)
        best = self.attempt(system, row, 0)
        for seed in range(1, REPEATS if best < HOPELESS * best_peer or row.calls > 1 else 1):
            best = min(best, self.attempt(system, row, seed))
        times[system.name] = best
        self.results.targets[row.name] = row.target
        print(f"  {system.name}: {row.name} {best * 1e3:.3g} ms", file=sys.stderr)

    def measure(self, kind: type[systems.System]) -> None:
        system = kind(self.folder / kind.__name__, self.data)
        for row in self.rows:
            self.time(system, row)
            if kind is systems.Tensordb:
                if row is self.rows[0]:
                    system.discard(system.main)
                rng = np.random.default_rng(0)
                self.results.memory[row.name] = peak_memory(lambda: row.run(system, rng))  # noqa: B023
            for name in self.data if row is self.rows[0] else ():
                if name != system.main:
                    system.ingest(name)
                if name in "aus":
                    self.results.sizes.setdefault(name, {})[system.name] = system.size(name)
        system.close()

    def run(self, peers: list[type[systems.System]]) -> None:
        for kind in [systems.Tensordb, *peers]:
            self.measure(kind)
        for row in self.rows:
            if not row.writes:
                start = time.perf_counter()
                row.run(self.reference, np.random.default_rng(0))
                self.results.in_memory[row.name] = (time.perf_counter() - start) / row.calls


def time_matmul(folder: Path, side: int, results: Results) -> None:
    rng = np.random.default_rng(4)
    data = {name: rng.standard_normal((side, side), np.float32) for name in "ab"}
    expected = data["a"] @ data["b"]
    for kind in (systems.InMemory, systems.Tensordb, systems.Blosc2Fast):
        system = kind(folder / f"matmul-{kind.__name__}", data)
        for name in data:
            system.ingest(name)
        best = math.inf
        for _ in range(REPEATS):
            start = time.perf_counter()
            got = system.compute("a @ b")[:]
            best = min(best, time.perf_counter() - start)
        if not np.allclose(got, expected, atol=1e-2):
            raise SystemExit(f"{system.name} is wrong on matmul")
        results.matmul[system.name] = best
        system.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="an eighth of the data, fewer peers")
    parser.add_argument("--only", choices=["dense", "sparse", "matmul"])
    parser.add_argument("--peers", type=int, help="use only the first so many, the usual winners")
    parser.add_argument("--folder", default=ROOT, help="where to write about 3 GB of stores")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, as SVG or PNG")
    parser.add_argument("--json", metavar="FILE", help="also save every time")
    options = parser.parse_args()
    scale, peers = (8, 3) if options.quick else (1, None)
    peers = peers if options.peers is None else options.peers
    results = Results()
    with tempfile.TemporaryDirectory(prefix="build-bench-", dir=options.folder) as name:
        folder, steps = Path(name), 256 // scale
        if options.only in (None, "dense"):
            data = {"a": workloads.field(steps, 0), "b": workloads.field(steps, 1)}
            data["u"] = workloads.photons(steps)
            results.plain = {name: data[name].nbytes for name in "au"}
            Bench(folder, data, workloads.DENSE, results).run(systems.DENSE_PEERS[:peers])
        if options.only in (None, "sparse"):
            s = workloads.scattered(10**6 // scale, 20 * 10**6 // scale)
            data = {"s": s, "x": np.random.default_rng(5).random(s.shape[1], np.float32)}
            results.plain["s"] = s.nnz
            Bench(folder, data, workloads.SPARSE, results).run(systems.SPARSE_PEERS[:peers])
        if options.only in (None, "matmul"):
            time_matmul(folder, 2000 if options.quick else 6000, results)

    print_report(results)
    packages = ("numpy", "scipy", "blosc2", "tensorstore", "h5py", "zarr", "tiledb", "dask")
    print("\n" + ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))
    if options.chart:
        save_chart(results, options.chart)
    if options.json:
        Path(options.json).write_text(json.dumps(vars(results), indent=1))


if __name__ == "__main__":
    main()
