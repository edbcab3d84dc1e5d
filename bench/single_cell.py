"""Run the analysis of docs/single-cell.md with the tool and with scanpy, and compare the two.

    python bench/single_cell.py --cells 130000 --genes 30000 --entries 280e6 --scanpy PYTHON

It makes a matrix of counts with skewed genes, cell types and programs of genes. Each side runs in
processes of its own, from that .h5ad file. Peak is anonymous memory. The script needs AnnData and
h5py, and the Python that --scanpy names needs scanpy too.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
TOOL = Path(os.environ.get("TENSORDB_BUILD", ROOT / "build")) / "tensordb"
PAGE = ROOT / "docs" / "single-cell.md"

TYPES, PROGRAMS = 12, 60
DRAWS = 1 << 18  # that stand for one distribution over the genes
STEPS = ["read", "variable genes", "components", "sums by type", "rank-sum test"]
UP_TO_COMPONENTS = 3


class Usage(NamedTuple):
    seconds: float
    peak: int  # MiB


def distributions(genes: int, rng: np.random.Generator) -> np.ndarray:
    """Draws of genes for each cell type, and then for each program."""
    base = rng.lognormal(0, 1.9, genes)
    tables = np.empty((TYPES + PROGRAMS, DRAWS), np.int32)
    for place, table in enumerate(tables):
        own = rng.random(genes) < (0.008 if place < TYPES else 0.002)
        boost = own * rng.lognormal(2.5, 0.5, genes) * (np.minimum(base, 3) + 0.3)
        weights = np.cumsum(base + 3 * boost if place < TYPES else boost + 1e-9)
        table[:] = np.searchsorted(weights, (np.arange(DRAWS) + 0.5) / DRAWS * weights[-1])
    return tables


def rows_of(
    types: np.ndarray, depth: float, tables: np.ndarray, genes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lengths, columns and counts of some cells. One in 50 is nearly empty."""
    cells = len(types)
    sizes = depth * rng.lognormal(-0.08, 0.4, cells) * np.where(rng.random(cells) < 0.02, 0.02, 1)
    programs = TYPES + (PROGRAMS * rng.random((cells, 2)) ** 1.3).astype(int)
    shares = np.column_stack([np.full(cells, 0.9), rng.exponential(0.05, (cells, 2))])
    molecules = (sizes[:, None] * shares).astype(int)
    first_draws = np.column_stack([types, programs]).astype(np.int32).ravel() * DRAWS
    draws = np.repeat(first_draws, molecules.ravel())
    draws += rng.integers(DRAWS, size=len(draws), dtype=np.int32)
    keys = tables.take(draws)
    keys += np.repeat(np.arange(cells, dtype=np.int32) * genes, molecules.sum(axis=1))
    keys.sort()
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    rows, columns = np.divmod(keys[starts], genes)
    return np.bincount(rows, minlength=cells), columns, np.diff(starts, append=len(keys))


def make_counts(path: Path, cells: int, genes: int, entries: float) -> int:
    import anndata
    import h5py
    import pandas as pd

    rng = np.random.default_rng(0)
    tables = distributions(genes, rng)
    types = (TYPES * rng.random(cells) ** 1.5).astype(int)
    depth = entries / cells
    for _ in range(8):  # molecules of one gene fall together
        depth *= entries / cells / rows_of(types[:300], depth, tables, genes, rng)[0].mean()
    names = pd.Categorical.from_codes(types, [f"type {n:02}" for n in range(TYPES)])
    anndata.AnnData(
        obs=pd.DataFrame({"cell_type": names}, index=[f"cell{n}" for n in range(cells)]),
        var=pd.DataFrame(index=[f"gene{n}" for n in range(genes)]),
    ).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        group.attrs["shape"] = cells, genes
        arrays = [
            group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(1 << 16,))
            for name, dtype in (("indices", "i4"), ("data", "f4"))
        ]
        lengths = [np.zeros(1, int)]
        for first in range(0, cells, 500):
            own, *parts = rows_of(types[first : first + 500], depth, tables, genes, rng)
            lengths.append(own)
            for array, part in zip(arrays, parts):
                array.resize((len(array) + len(part),))
                array[len(array) - len(part) :] = part.astype(array.dtype)
        ends = np.cumsum(np.concatenate(lengths))
        group["indptr"] = ends.astype("i4" if ends[-1] < 2**31 else "i8")
    return int(ends[-1])


def anonymous_memory(pid: int) -> int:
    """Of a process and its children, in kB."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = re.search(r"RssAnon:\s*(\d+)", status)
    return (int(own[1]) if own else 0) + sum(anonymous_memory(int(child)) for child in children)


def run(*command: Any) -> Usage:
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, anonymous_memory(process.pid))
            time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{command[1]} failed")
    return Usage(time.perf_counter() - start, peak >> 10)


def scripts(variable: int, components: int) -> list[str]:
    """The statements of the page that come after the import."""
    found = re.findall(r"^\$ tensordb exec cells.tdb '(.*?)'$", PAGE.read_text(), re.M | re.S)
    texts = [re.sub(r"^> ?", "", text, flags=re.M) for text in found[1 - len(STEPS) :]]
    return [
        text.replace("score, 2000)", f"score, {variable})").replace(", 50, ", f", {components}, ")
        for text in texts
    ]


def with_tool(folder: Path, variable: int, components: int) -> tuple[list[Usage], dict[str, Any]]:
    store = folder / "cells.tdb"
    usages = [run(TOOL, "import", store, folder / "cells.h5ad")]
    usages += [run(TOOL, "exec", store, text) for text in scripts(variable, components)]
    results = {}
    for name in "variable/var", "variable/scores", "variable/variances", "types/sums", "types/z":
        run(TOOL, "query", store, f"todense(`{name}`)", "-o", folder / "result.npy")
        results[name.partition("/")[2]] = np.load(folder / "result.npy")
    return usages, results


def marker_scores(sc: Any, cells: Any) -> np.ndarray:
    sc.tl.rank_genes_groups(cells, "cell_type", method="wilcoxon")
    found = cells.uns["rank_genes_groups"]
    z = np.empty((TYPES, cells.n_vars))
    for row, kind in zip(z, found["names"].dtype.names):
        row[cells.var_names.get_indexer(found["names"][kind])] = found["scores"][kind]
    return z


def scanpy_steps(
    folder: Path, variable: int, components: int, sparse: bool
) -> Iterator[dict[str, Any]]:
    import scanpy as sc

    cells = sc.read_h5ad(folder / "cells.h5ad")
    yield {}
    sc.pp.filter_cells(cells, min_genes=200)
    sc.pp.filter_genes(cells, min_cells=3)
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=variable, subset=True)
    yield {"var": cells.var_names.to_numpy(str)}
    scaled = sc.pp.scale(cells, zero_center=not sparse, copy=True)
    sc.pp.pca(scaled, n_comps=components)
    yield {"scores": scaled.obsm["X_pca"], "variances": scaled.uns["pca"]["variance"]}
    yield {"sums": np.asarray(sc.get.aggregate(cells, "cell_type", "sum").layers["sum"])}
    yield {"z": marker_scores(sc, cells)}


def be_scanpy(folder: Path, variable: int, components: int, sparse: bool) -> None:
    """A small run comes first, so that neither imports nor compiling are timed."""
    for _ in scanpy_steps(folder / "small", 200, 5, sparse):
        pass
    results, marks = {}, [time.perf_counter()]
    for found in scanpy_steps(folder, variable, components, sparse):
        results.update(found)
        marks.append(time.perf_counter())
    np.savez(folder / "scanpy.npz", **results)
    (folder / "scanpy.json").write_text(json.dumps(np.diff(marks).tolist()))


def disagreements(ours: dict[str, Any], theirs: Any) -> dict[str, float]:
    """The largest difference of each result, as a part of its largest value."""
    if not np.array_equal(ours["var"], theirs["var"]):
        sys.exit(f"the variable genes differ in {np.setxor1d(ours['var'], theirs['var'])}")
    ours["scores"] *= np.sign((ours["scores"] * theirs["scores"]).sum(axis=0))
    return {
        name: np.abs(ours[name] - theirs[name]).max() / np.abs(theirs[name]).max()
        for name in ("variances", "scores", "sums", "z")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--entries", type=float, default=15e6)
    parser.add_argument("--variable", type=int, default=2000, help="genes to keep")
    parser.add_argument("--components", type=int, default=50)
    parser.add_argument("--scanpy", default=sys.executable, help="a Python that has scanpy")
    parser.add_argument(
        "--sparse",
        action="store_true",
        help="scanpy scales without centring, which its pca then does",
    )
    parser.add_argument("--folder", help="where to put the files while it runs")
    parser.add_argument("--be-scanpy", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.be_scanpy:
        return be_scanpy(args.be_scanpy, args.variable, args.components, args.sparse)

    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        (folder := Path(name)).joinpath("small").mkdir()
        make_counts(folder / "small" / "cells.h5ad", 600, 2000, 300_000)
        entries = make_counts(folder / "cells.h5ad", args.cells, args.genes, args.entries)
        os.sync()
        print(f"{args.cells:,} cells by {args.genes:,} genes, {entries:,} entries\n", flush=True)
        ours, results = with_tool(folder, args.variable, args.components)
        sizes = (
            "--variable",
            args.variable,
            "--components",
            args.components,
            *["--sparse"] * args.sparse,
        )
        peak = run(args.scanpy, "-W", "ignore", __file__, "--be-scanpy", folder, *sizes).peak
        theirs = json.loads((folder / "scanpy.json").read_text())
        errors = disagreements(results, np.load(folder / "scanpy.npz"))

    rows = list(zip(STEPS, ours, theirs))
    early = ours[:UP_TO_COMPONENTS]
    total = Usage(sum(usage.seconds for usage in early), max(usage.peak for usage in early))
    rows.insert(UP_TO_COMPONENTS, ("**all so far**", total, sum(theirs[:UP_TO_COMPONENTS])))
    print("| Step | tensordb, s | Peak, MiB | scanpy, s | Ratio |\n|---|--:|--:|--:|--:|")
    for step, (own, memory), other in rows:
        print(f"| {step} | {own:.2f} | {memory} | {other:.2f} | {other / own:.1f}x |")
    print(f"\nscanpy's peak is {peak} MiB. Both pick the same genes. Largest differences:")
    print(", ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    if max(errors.values()) > 1e-3:
        sys.exit("the results disagree")


if __name__ == "__main__":
    main()
