"""Single-cell analyses, side by side with scanpy and SciPy on an uncompressed .h5ad.

    ./dev bench cells [--cells 100000] [--genes 25000] [--entries 100e6] [--only WORD] [--quick]

Each row starts from closed files, and its time is the best of `--repeat`. The peers run it loaded
whole and, where they can, backed, and the fastest way counts; one that is twice as slow as another
gets one try. Peak is the anonymous memory that a row adds. The status is 1 if an answer is wrong.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import scipy.sparse
from report import milliseconds
from single_cell import TOOL, TYPES, anonymous_memory, make_counts, marker_scores

sys.path.insert(0, str(TOOL.parent / "python"))

OURS = "tensordb"
PEERS = "scanpy", "anndata", "scipy", "numpy", "numba", "scikit-learn", "h5py"
ROWS = defaultdict(dict)  # by name, then by way: a function from a Case to a tuple of answers
BLOCK = 2000  # cells of a backed matrix that are read at once
LOOSE = 1e-3  # of an answer's largest value; the peers add in float32


class Case:
    """The files, and what is asked of them."""

    def __init__(self, folder):
        self.h5ad, self.store = folder / "cells.h5ad", folder / "cells.tdb"
        self.out, self.copy = folder / "out.h5ad", folder / "out.tdb"
        cells, genes = json.loads((folder / "shape.json").read_text())
        rng = np.random.default_rng(1)
        self.variable, self.components = min(2000, genes // 10), min(50, genes // 400)
        self.factors = rng.normal(size=(cells, 32)).astype("f4")
        self.five = rng.choice(genes, 5, replace=False).tolist()
        self.tested = np.sort(rng.choice(genes, self.variable, replace=False))
        self.batches = [rng.choice(cells, 256, replace=False) for _ in range(20)]

    @contextmanager
    def ours(self):
        import tensordb

        with tensordb.open(self.store) as db:
            yield db, db["X"]

    def annotated(self):
        import scanpy

        scanpy.settings.verbosity = "error"
        return scanpy, scanpy.read_h5ad(self.h5ad)

    @contextmanager
    def matrix(self, way):
        """The counts and the code of each cell's type, without the rest of the file."""
        import anndata
        import h5py

        with h5py.File(self.h5ad) as file:
            read = anndata.io.read_elem if way == "loaded" else anndata.io.sparse_dataset
            yield read(file["X"]), file["obs/cell_type/codes"]

    def blocks(self, way):
        with self.matrix(way) as (x, types):
            if way == "loaded":
                yield slice(None), x, types[:]
            for first in range(0, x.shape[0] * (way == "backed"), BLOCK):
                rows = slice(first, first + BLOCK)
                yield rows, x[rows], types[rows]


def row(name, *ways):
    def register(work):
        for way in ways:
            ROWS[name][way] = (lambda case, way=way: work(case, way)) if ways[1:] else work

    return register


COMPONENTS = "Normalise, pick variable genes, `log1p`, scale, components"
FILTER = "Filter cells and genes into a new tensor"


def dense(x):
    return x.toarray() if scipy.sparse.issparse(x) else x


def signed(scores):
    return scores * np.sign((scores.astype("f8") ** 3).sum(axis=0))


@row(COMPONENTS, OURS)
def _(case):
    import tensordb

    with case.ours() as (db, x):
        normal = x * (1e4 / np.asarray(x.sum(axis=1, keepdims=True)))
        mean, variance = map(dense, tensordb.compute(normal.mean(0), normal.var(0, ddof=1)))
        chosen = variable_genes(mean.astype("f8"), variance.astype("f8"), case.variable)
        logs = np.log1p(normal[:, chosen])
        scores, _, variances = db.call("pca", logs, case.components, scale=True)
        return chosen, scores.compute(), variances.compute()


def variable_genes(mean, variance, count):
    """Seurat's: by dispersion, against that of genes with a like mean."""
    level = np.log1p(mean)
    bins = np.clip(np.ceil(20 * (level - level.min()) / np.ptp(level)), 1, 20)
    with np.errstate(all="ignore"):
        score = np.log(variance / mean)
    for members in (np.isfinite(score) & (bins == b) for b in range(1, 21)):
        own = score[members]
        score[members] = (own - own.mean()) / own.std(ddof=1) if len(own) > 1 else 1
    return np.flatnonzero(score >= np.sort(np.nan_to_num(score, nan=-np.inf))[-count])


@row(COMPONENTS, "loaded, sparse", "loaded, dense")
def _(case, way):
    sc, cells = case.annotated()
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=case.variable)
    chosen = np.flatnonzero(cells.var["highly_variable"])
    cells = cells[:, chosen].copy()
    sc.pp.scale(cells, zero_center=way == "loaded, dense")
    sc.pp.pca(cells, case.components, svd_solver="covariance_eigh")
    return chosen, cells.obsm["X_pca"], cells.uns["pca"]["variance"]


@row("Mean and variance of each gene", OURS)
def _(case):
    import tensordb

    with case.ours() as (_, x):
        return tuple(map(dense, tensordb.compute(x.mean(axis=0), x.var(axis=0))))


@row("Mean and variance of each gene", "loaded", "backed")
def _(case, way):
    from fast_array_utils.stats import mean_var  # as scanpy does

    cells = sums = squares = 0
    for _, x, _ in case.blocks(way):
        count, (mean, variance) = x.shape[0], mean_var(x, axis=0, correction=1)
        cells, sums = cells + count, sums + count * mean
        squares = squares + (count - 1) * variance + count * mean**2
    return sums / cells, squares / cells - (sums / cells) ** 2


@row("Sums by cell type", OURS)
def _(case):
    with case.ours() as (_, x):
        return (np.asarray(x.groupby("cell_type").sum()),)


@row("Sums by cell type", "loaded", "backed")
def _(case, way):
    # A dense factor is quicker than the sparse one of scanpy's `aggregate`.
    members = np.eye(TYPES, dtype="f4")
    return (sum(x.T @ members[types] for _, x, types in case.blocks(way)).T,)


@row("`X.T @ Y`, 32 columns", OURS)
def _(case):
    with case.ours() as (_, x):
        return ((x.T @ case.factors).compute(),)


@row("`X.T @ Y`, 32 columns", "loaded", "backed")
def _(case, way):
    return (sum(x.T @ case.factors[rows] for rows, x, _ in case.blocks(way)),)


@row("Five genes, one at a time", OURS)
def _(case):
    with case.ours() as (_, x):
        return tuple(np.asarray(x[:, gene]) for gene in case.five)


@row("Five genes, one at a time", "loaded")
def _(case):
    with case.matrix("loaded") as (x, _):
        return tuple(x[:, gene].toarray().ravel() for gene in case.five)


@row("20 random batches of 256 cells, as CSR", OURS)
def _(case):
    with case.ours() as (_, x):
        return tuple(x[rows].to_scipy("csr") for rows in case.batches)


@row("20 random batches of 256 cells, as CSR", "backed", "loaded")
def _(case, way):
    with case.matrix(way) as (x, _):
        return tuple(x[rows] for rows in case.batches)


@row("Rank-sum test of 2,000 genes by cell type", OURS)
def _(case):
    with case.ours() as (db, x):
        n, own = len(x), np.bincount(db["obs/cell_type"].codes.compute())[:, None]
        ranks = db.call("rankdata", x[:, case.tested], axis=0).groupby("cell_type").sum()
        return ((np.asarray(ranks) - own * (n + 1) / 2) / np.sqrt(own * (n - own) * (n + 1) / 12),)


@row("Rank-sum test of 2,000 genes by cell type", "loaded")
def _(case):
    sc, cells = case.annotated()
    return (marker_scores(sc, cells[:, case.tested].copy()),)


@row(FILTER, OURS)
def _(case):
    import tensordb

    with tensordb.open(case.copy) as db:
        x = db["X"]
        cells = x[np.asarray(np.count_nonzero(x, axis=1)) >= 200]
        db["kept/X"] = cells[:, np.asarray(np.count_nonzero(cells, axis=0)) >= 3]
    return case.copy


@row(FILTER, "loaded")
def _(case):
    import anndata

    cells = anndata.read_h5ad(case.h5ad)  # SciPy counts sooner than scanpy's filters do
    rows = np.diff(cells.X.indptr) >= 200
    counts = np.bincount(cells.X[~rows].indices, minlength=cells.n_vars)
    cells[rows, cells.X.getnnz(axis=0) - counts >= 3].write_h5ad(case.out)
    with open(case.out, "rb") as file:
        os.fsync(file.fileno())
    return case.out


def margins_of_file(path, way):
    if way == OURS:
        import tensordb

        with tensordb.open(path) as db:
            return [np.asarray(db["kept/X"].sum(axis=axis)) for axis in (0, 1)]
    import anndata

    x = anndata.read_h5ad(path).X
    return [np.asarray(x.sum(axis=axis)).ravel() for axis in (0, 1)]


def as_arrays(name, way, answers):
    if isinstance(answers, Path):
        return margins_of_file(answers, way)
    if name == COMPONENTS:
        return [answers[0], signed(answers[1]), answers[2]]
    parts = ((a.indptr, a.indices, a.data) if scipy.sparse.issparse(a) else [a] for a in answers)
    return [array for part in parts for array in part]


def timed(name, way, case):
    for path in case.out.parent.glob("out*"):
        path.unlink()
    if (name, way) == (FILTER, OURS):
        shutil.copy(case.store, case.copy)
        os.sync()
    clock, cpu = time.perf_counter(), time.process_time()
    answers = ROWS[name][way](case)
    return answers, time.perf_counter() - clock, time.process_time() - cpu


def measure(name, way, folder, repeat, to_beat):
    """Only the first try is watched for memory. A small one before it imports and compiles."""
    case = Case(folder)
    timed(name, way, Case(folder / "small"))
    before = peak = anonymous_memory(os.getpid())
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(timed, name, way, case)
        while wait([running], 0.005).not_done:
            peak = max(peak, anonymous_memory(os.getpid()))
    answers, *first = running.result()
    peak = max(peak, anonymous_memory(os.getpid()))
    np.savez(answers_path(folder, name, way), *as_arrays(name, way, answers))
    tries = [first] + [
        timed(name, way, case)[1:] for _ in range(repeat - 1) if first[0] < 2 * to_beat
    ]
    clock, cpu = map(min, zip(*tries))
    return {"way": way, "time": clock, "cpu": cpu, "peak": (peak - before) >> 10}


def answers_path(folder, name, way):
    return folder / f"answers {list(ROWS).index(name)} {way}.npz"


def serve(folder, repeat):
    """For each line of the input, the figures of the fastest of its ways."""
    for name, ways in map(json.loads, sys.stdin):
        best = {"time": np.inf}
        for way in ways:
            figures = measure(name, way, folder, repeat, best["time"])
            best = min(best, figures, key=lambda f: f["time"])
        print(json.dumps(best), flush=True)


@contextmanager
def server(folder, repeat):
    command = [
        sys.executable,
        "-Wignore",
        __file__,
        "--serve",
        "--folder",
        folder,
        "--repeat",
        repeat,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as child:

        def ask(name, ways):
            print(json.dumps([name, ways]), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline() or sys.exit(f"{name}: {ways} failed"))

        yield ask


def agree(folder, name, way):
    ours, theirs = (list(np.load(answers_path(folder, name, w)).values()) for w in (OURS, way))
    return len(ours) == len(theirs) and all(
        a.shape == b.shape
        and np.abs(a - b).max() <= LOOSE * np.abs(b).max() * (b.dtype.kind == "f")
        for a, b in zip(ours, theirs)
    )


def create(folder, cells, genes, entries):
    folder.mkdir(parents=True, exist_ok=True)
    make_counts(folder / "cells.h5ad", cells, genes, entries)
    subprocess.run(
        [TOOL, "import", folder / "cells.tdb", folder / "cells.h5ad"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    (folder / "shape.json").write_text(json.dumps([cells, genes]))


def report(folder, options):
    """Gives the rows whose answers are wrong."""
    case, ratios, wrong = Case(folder), [], []
    with case.ours() as (_, x):
        print(f"{x.shape[0]:,} cells by {x.shape[1]:,} genes, {x.stored_cells:,} entries.", end=" ")
    sizes = (path.stat().st_size / 1e6 for path in (case.store, case.h5ad))
    print("The store takes {:.0f} MB, and the .h5ad {:.0f} MB.\n".format(*sizes))
    print("| Row | tensordb, ms | CPU ms | Peak, MiB | Fastest peer, ms | Peak, MiB | Ratio |")
    print("|---|--:|--:|--:|---|--:|--:|")
    with server(folder, options.repeat) as ask_peers:
        for name in filter(lambda name: re.search(options.only, name, re.I), ROWS):
            with server(folder, options.repeat) as ask:
                own = ask(name, [OURS])
            cells = [name, milliseconds(own["time"]), milliseconds(own["cpu"]), own["peak"]]
            if not options.alone:
                ways = [way for way in ROWS[name] if way != OURS]
                peer = ask_peers(name, ways)
                ratios.append(peer["time"] / own["time"])
                wrong += [f"{name} ({way})" for way in ways if not agree(folder, name, way)]
                cells += [f"{peer['way']}: {milliseconds(peer['time'])}", peer["peak"]]
                cells.append(f"{ratios[-1]:.1f}x")
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.1f}x, lowest {min(ratios):.1f}x.", end=" ")
        print("The peers are", ", ".join(f"{name} {version(name)}" for name in PEERS) + ".")
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=25_000)
    parser.add_argument("--entries", type=float, default=100e6)
    parser.add_argument("--quick", action="store_true", help="an eighth of the cells and entries")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each row")
    parser.add_argument("--only", default="", help="rows whose names match this pattern")
    parser.add_argument("--alone", action="store_true", help="without the peers, and unchecked")
    parser.add_argument("--folder", type=Path, help="keep the files there, or use those there")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.folder, options.repeat)
    with tempfile.TemporaryDirectory(dir=TOOL.parent) as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "shape.json").exists():
            create(folder / "small", 600, 2000, 300_000)
            part = 8 if options.quick else 1
            create(folder, options.cells // part, options.genes, options.entries / part)
            os.sync()
        if wrong := report(folder, options):
            sys.exit(f"The answers differ in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
