"""Time single operations beside the peers, check every answer, and print tables in Markdown.

    ./dev bench primitives [--quick] [--only PATTERN] [--json FILE [--alone]] [--chart FILE]

To tune, run it once with --json. With --alone too, later runs time only tensordb, and take the
peers' times from that file.
"""

import argparse
import importlib.metadata
import json
import math
import os
import platform
import re
import subprocess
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
from report import OURS, Results, print_report, save_chart  # noqa: E402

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


def time_dd(source: Path) -> float:
    """Writing and syncing the same bytes, which is as fast as the disk lets an ingest be."""
    copy = source.with_name("dd")
    os.sync()
    start = time.perf_counter()
    subprocess.run(
        ["dd", f"if={source}", f"of={copy}", "bs=4M", "conv=fsync", "status=none"], check=True
    )
    seconds = time.perf_counter() - start
    copy.unlink()
    return seconds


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

    def prepare(self, system: systems.System, row: Row) -> None:
        if row.writes and row.calls == 1:
            system.discard(system.main if "ingest" in row.name else "c")
            os.sync()
        system.close_files()

    def attempt(self, system: Any, row: Row, seed: int) -> float:
        self.prepare(system, row)
        rng, start = np.random.default_rng(seed), time.perf_counter()
        got = row.run(system, rng)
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
        name = system.name + ", loaded" * system.loads
        times = self.results.times.setdefault(row.name, {})
        best_peer = min((times[peer] for peer in self.results.peers(row.name)), default=math.inf)
        best = self.attempt(system, row, 0)
        for seed in range(1, REPEATS if name == OURS or best < HOPELESS * best_peer else 1):
            best = min(best, self.attempt(system, row, seed))
        times[name] = best
        print(f"  {name}: {row.name} {best * 1e3:.3g} ms", file=sys.stderr)

    def could_win_loaded(self, system: systems.System, row: Row) -> bool:
        """Reading the operands must take less than the best peer takes for the whole row."""
        if not system.can_load or not (row.uses or row.name.startswith("store")):
            return False
        reading = self.results.times.get("read all of `a`", {}).get(system.name, 0)
        reading *= sum(self.data[name].nbytes for name in row.uses or "a") / self.data["a"].nbytes
        return reading < self.results.times[row.name][self.results.peers(row.name)[0]]

    def measure_row(self, system: systems.System, row: Row) -> None:
        self.time(system, row)
        if self.could_win_loaded(system, row):
            system.loads = True
            self.time(system, row)
            system.loads = False
        if system.name == OURS:
            self.prepare(system, row)
            rng = np.random.default_rng(0)
            self.results.memory[row.name] = peak_memory(lambda: row.run(system, rng))
        if system.name == OURS and row is workloads.DENSE[0]:
            self.results.dd = min(time_dd(system.path("store")) for _ in range(REPEATS))

    def measure(self, kind: type[systems.System]) -> None:
        system = kind(self.folder / kind.__name__, self.data)
        rows = [row for row in self.rows if system.enters(row)]
        if rows and "ingest" in rows[0].name:
            self.measure_row(system, rows.pop(0))
        else:
            system.ingest(system.main)
        for name in self.data:
            if name != system.main and any(name in row.uses for row in rows):
                system.ingest(name)
            elif name != system.main:
                continue
            if name in "aus":
                self.results.sizes.setdefault(name, {})[system.name] = system.size(name)
        for row in rows:
            self.measure_row(system, row)
        system.remove()

    def run(self, peers: list[type[systems.System]]) -> None:
        for kind in [systems.Tensordb, *peers]:
            self.measure(kind)
        for row in self.rows:
            if peers and not row.writes:
                start = time.perf_counter()
                row.run(self.reference, np.random.default_rng(0))
                self.results.in_memory[row.name] = (time.perf_counter() - start) / row.calls


def time_matmul(folder: Path, side: int, alone: bool, results: Results) -> None:
    rng = np.random.default_rng(4)
    data = {name: rng.standard_normal((side, side), np.float32) for name in "ab"}
    expected = data["a"] @ data["b"]
    for kind in [systems.Tensordb] + [systems.Blosc2Lz4, systems.InMemory] * (not alone):
        system = kind(folder / f"matmul-{kind.__name__}", data)
        for name in data:
            system.ingest(name)
        best = math.inf
        for _ in range(REPEATS):
            system.close_files()
            start = time.perf_counter()
            got = system.compute("a @ b")[:]
            best = min(best, time.perf_counter() - start)
        if not np.allclose(got, expected, atol=1e-2):
            raise SystemExit(f"{system.name} is wrong on matmul")
        results.matmul[system.name] = best
        system.remove()


def dense_data(steps: int, rows: list[Row]) -> dict[str, Any]:
    used = "".join(row.uses for row in rows)
    data = {"a": workloads.field(steps, 0)}
    if "b" in used:
        data["b"] = workloads.field(steps, 1)
    if "u" in used:
        data["u"] = workloads.photons(steps)
    return data


def run_suite(folder: Path, options: argparse.Namespace, results: Results) -> None:
    scale, peers = (8, 3) if options.quick else (1, None)
    peers = 0 if options.alone else options.peers or peers
    wanted = re.compile(options.only).search
    if rows := [row for row in workloads.DENSE if wanted(f"dense {row.name}")]:
        data = dense_data(256 // scale, rows)
        results.plain |= {name: values.nbytes for name, values in data.items()}
        Bench(folder, data, rows, results).run(systems.DENSE_PEERS[:peers])
    if rows := [row for row in workloads.SPARSE if wanted(f"sparse {row.name}")]:
        s = workloads.scattered(10**6 // scale, 20 * 10**6 // scale)
        data = {"s": s, "x": np.random.default_rng(5).random(s.shape[1], np.float32)}
        results.plain["s"] = s.nnz
        Bench(folder, data, rows, results).run(systems.SPARSE_PEERS[:peers])
    if wanted("matmul"):
        time_matmul(folder, 2000 if options.quick else 6000, options.alone, results)


def versions() -> str:
    names = ["blosc2", "tensorstore", "h5py", "zarr", "tiledb", "dask", "scipy", "numpy"]
    names += ["icechunk"] if systems.icechunk else []
    listed = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return f"{listed}, on Python {platform.python_version()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="an eighth of the data, fewer peers")
    parser.add_argument("--only", default="", help="a pattern for rows, or dense, sparse, matmul")
    parser.add_argument("--peers", type=int, help="use only the first so many, the usual winners")
    parser.add_argument("--alone", action="store_true", help="time no peers, but read --json")
    parser.add_argument("--folder", default=ROOT, help="where to write about 3 GB of stores")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, as SVG or PNG")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also save every time")
    options = parser.parse_args()
    reuses = options.alone and options.json and options.json.exists()
    results = Results(**json.loads(options.json.read_text())) if reuses else Results()
    with tempfile.TemporaryDirectory(prefix="build-bench-", dir=options.folder) as folder:
        run_suite(Path(folder), options, results)
    if options.json:
        options.json.write_text(json.dumps(vars(results), indent=1))
    print_report(results)
    print("\n" + versions())
    if options.chart:
        save_chart(results, options.chart)


if __name__ == "__main__":
    main()
