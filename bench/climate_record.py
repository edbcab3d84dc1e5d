"""Run the analysis of docs/climate.md with the tool alone, and check samples of it against NumPy.

    python bench/climate_record.py --size 10e9

Each statement runs in a process of its own, with the default budget. Peak is anonymous memory.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from single_cell import ROOT, TOOL, run

PAGE = ROOT / "docs" / "climate.md"
PIXELS, DAYS, WINDOW = 12, 3, 30  # the first two are those of the sample
STEPS = {
    "sst": "make the cube",
    "normals": "day-of-year climatology",
    "anomaly": "monthly anomalies, stored",
    "smooth": "30-day rolling mean, stored",
    "warm": "90th percentile",
    "regional": "means by region",
    "eofs": "ten EOFs",
}


def shape_for(size: float) -> tuple[int, int, int]:
    days = round(365.25 * (4 if size < 3e8 else 10 if size < 3e9 else 30))
    rows = max(round((size / 4 / days / 2) ** 0.5), 8)
    return days, rows, 2 * rows


def scripts(shape: tuple[int, int, int]) -> list[str]:
    """One for each step. After the first, they are the page's statements, each with its `let`s."""
    found = re.findall(r"^\$ tensordb exec sea.tdb '(.*?)'$", PAGE.read_text(), re.M | re.S)
    making, *rest = [re.sub(r"^> ?", "", text, flags=re.M) for text in found]
    statements = re.findall(r"(?:^ *let .*\n)*^.*=.*$", "\n".join(rest), re.M)
    return [re.sub(r"(?<=columns = ).*", str(shape)[1:-1], making), *statements]


def read(store: Path, query: str) -> np.ndarray:
    run(TOOL, "query", store, query, "-o", store.with_name("part.npy"))
    return np.load(store.with_name("part.npy")).astype(float)


def at_pixels(store: Path, days: int, basin: np.ndarray) -> Iterator[tuple[str, float]]:
    """The largest error of each result, over some pixels of sea and one of land."""
    rng = np.random.default_rng(0)
    sea, land = np.argwhere(basin == basin), np.argwhere(basin != basin)
    y, x = np.vstack([rng.choice(sea, PIXELS), land[:1]]).T.tolist()

    def error(name: str, expected: np.ndarray) -> tuple[str, float]:
        return name, difference(read(store, f"{name}[..., {y}, {x}]"), expected)

    def means_by(labels: np.ndarray) -> np.ndarray:
        return np.stack([sst[labels == label].mean(axis=0) for label in np.unique(labels)])

    sst = read(store, f"sst[:, {y}, {x}]")
    dates = np.datetime64("2001-01-01") + np.arange(days)
    months = dates.astype("M8[M]").astype(int) % 12
    anomaly = sst - means_by(months)[months]
    smooth = np.lib.stride_tricks.sliding_window_view(anomaly, WINDOW, axis=0).mean(axis=-1)
    edges = (WINDOW // 2, WINDOW - 1 - WINDOW // 2), (0, 0)
    yield error("normals", means_by(dates - dates.astype("M8[Y]")))
    yield error("anomaly", anomaly)
    yield error("smooth", np.pad(smooth, edges, constant_values=np.nan))
    yield error("warm", np.percentile(sst, 90, axis=0))
    # An EOF is the regression of the pixels on its series.
    series = read(store, "series")
    yield error("eofs", series.T @ (anomaly - anomaly.mean(axis=0)) / (series**2).sum(0)[:, None])


def on_days(store: Path, days: int, basin: np.ndarray) -> Iterator[tuple[str, float]]:
    """The same over the whole maps of some days."""
    when = np.linspace(0, days - 1, DAYS).astype(int).tolist()
    sst = read(store, f"sst[{when}]")
    means = [sst[:, basin == label].mean(axis=1) for label in np.unique(basin[basin == basin])]
    yield "regional", difference(read(store, f"regional[{when}]"), np.transpose(means))
    # A series is the projection of the maps on its EOF. Anomalies have a mean of zero.
    maps, eofs = (read(store, text)[:, basin == basin] for text in (f"anomaly[{when}]", "eofs"))
    series = read(store, "series")
    yield "eofs", difference(series[when], maps @ eofs.T)
    yield "eofs", difference(eofs @ eofs.T, np.eye(len(eofs)))
    yield "eofs", difference(read(store, "variances"), series.var(axis=0, ddof=1))


def difference(ours: np.ndarray, expected: np.ndarray) -> float:
    """As a part of the largest value."""
    if not np.array_equal(np.isnan(ours), np.isnan(expected)):
        return np.inf
    return float(np.nanmax(abs(ours - expected)) / np.nanmax(abs(expected)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=float, default=2e8, help="bytes of the cube, as in 10e9")
    parser.add_argument("--folder", help="where to put the store while it runs")
    args = parser.parse_args()
    shape = shape_for(args.size)
    print(f"{shape} float32, {np.prod(shape) * 4 / 1e9:.2f} GB\n")
    print("| Step | Seconds | Peak, MiB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        store = Path(folder) / "sea.tdb"
        for step, script in zip(STEPS.values(), scripts(shape), strict=True):
            usage = run(TOOL, "exec", store, script)
            print(f"| {step} | {usage.seconds:.2f} | {usage.peak} |", flush=True)
        print(f"\nThe store takes {os.path.getsize(store) / 1e9:.2f} GB. Largest differences:")
        basin, errors = read(store, "basin"), {}
        for name, error in *at_pixels(store, shape[0], basin), *on_days(store, shape[0], basin):
            errors[name] = max(errors.get(name, 0), error)
    print(", ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    # The page asks for its EOFs with a tolerance of 0.01.
    if any(error > (1e-2 if name == "eofs" else 1e-5) for name, error in errors.items()):
        sys.exit("the results disagree")


if __name__ == "__main__":
    main()
