"""Climate analyses as ordinary xarray code: in the engine, and beside xarray's best and CDO.

A time runs from closed files to the result in NumPy, and is the best of `--repeat`. A peak is the
most anonymous memory that a row adds, which for tensordb may be the budget plus 64 MiB and the
result. Every answer is compared with xarray's in float64, on the last latitudes or times. The
status is 1 if an answer is wrong or a peak too high.

With `--folder`, the data and the peers' times are kept there, and a later run times only tensordb.
"""

import argparse
import gc
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import xarray as xr

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build" / "python"))

import climate_rows
from climate_data import Variant, create_store
from climate_rows import ROWS
from climate_systems import PEERS, SYSTEMS, Engine, source

BUILD = Path(__file__).resolve().parents[1] / "build"
PACKAGES = "xarray flox numbagg bottleneck dask zarr netcdf4 scipy numpy".split()
BESIDE_BUDGET = 64 << 20
CUBE_READS = r"read \w+/(?:sst\d*|[uvwt])\b(?: (\d+) times)?"
TARGET, LEAST = 10, 4


def anonymous_bytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def timed(work):
    """Its result, and its time on the clock and on the processors."""
    start = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - start[0], time.process_time() - start[1]


def peak_of(work):
    before = peak = anonymous_bytes()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        while wait([running], 0.005).not_done:
            peak = max(peak, anonymous_bytes())
    return running.result(), max(peak, anonymous_bytes()) - before


def arrays_of(result):
    return list(result.data_vars.values()) if isinstance(result, xr.Dataset) else [result]


def check(found, system, row):
    """Peers that sum in float32 drift, so they are allowed more."""
    is_ours, is_cdo = system.name == "tensordb", system.name == "CDO"
    ds = source(system.folder, row.group)
    dim, length = ("lat", 4) if row.is_local else ("time", 40)
    part = ds[row.reads(ds)].tail({dim: length}).compute()
    part = part.map(lambda x: x.astype("f8") if x.dtype == "f4" else x)
    exact = ((is_cdo and row.as_cdo) or row.analysis)(part)
    for x, expected in zip(arrays_of(found), arrays_of(exact), strict=True):
        x = x.tail({dim: exact.sizes[dim]})
        x, expected = (x.squeeze(), expected) if is_cdo else (x.transpose(*expected.dims), expected)
        tolerances = {"rtol": 1e-5, "atol": 1e-4} if is_ours else {"rtol": 1e-3, "atol": 1e-3}
        np.testing.assert_allclose(x, expected, **tolerances)


def drop_cached(path):
    for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
        with file.open() as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(system, row, analysis, options):
    """The first run gives the peak and the answer, and lets numbagg compile."""

    def run():
        system.still_open = None  # closing and freeing are timed for no system
        gc.collect()
        assert str(system.path) not in Path("/proc/self/maps").read_text(), "it is still open"
        if options.cold:
            drop_cached(system.path)
        return timed(lambda: system.run(row, analysis))

    (result, *_), peak = peak_of(run)
    result = system.answer(result)
    figures = {"peak": peak, "result": result.nbytes}
    check(result, system, row)
    del result
    figures["time"], figures["cpu"] = map(min, zip(*(run()[1:] for _ in range(options.repeat))))
    if system.name == "tensordb":
        system.still_open = None
        lazy, figures["build"], _ = timed(lambda: system.build(row, analysis))
        figures["plan"] = np.concatenate([x.data.ravel() for x in arrays_of(lazy)]).explain()
    return figures


def in_child(name, row_name, spelling, folder, *arguments):
    """What measure() gives in a process of its own, or None if that fails."""
    task = ["--measure", name, row_name, str(spelling), "--folder", folder.parent]
    command = [sys.executable, *sys.argv, *task, *arguments]
    child = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return None if child.returncode else json.loads(child.stdout)


def peers_of(name, folder, options, failed):
    """Their figures on a row, which are measured unless the folder has them."""
    kept = folder / f"peers-window={options.window}-cold={options.cold}.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}
    if name not in known and not options.alone and ROWS[name].is_rated:
        able = [peer.name for peer in PEERS if peer(folder, options).suits(ROWS[name])]
        figures = {peer: in_child(peer, name, 0, folder) for peer in able}
        known[name] = {peer: one for peer, one in figures.items() if one}
        if lost := [f"{name} ({peer})" for peer, one in figures.items() if not one]:
            failed += lost
        else:
            kept.write_text(json.dumps(known))
    return known.get(name, {})


def print_line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(seconds):
    return f"{seconds * 1e3:.0f}"


def serial_fraction(figures, threads):
    """By Amdahl's law, from how long the threads were idle. It includes Python's time."""
    threads = threads or len(os.sched_getaffinity(0))
    return f"{(threads * figures['time'] / figures['cpu'] - 1) / max(threads - 1, 1):.2f}"


def report(folder, options):
    """Gives what failed."""
    heads = ["tensordb, ms", *(peer.name for peer in PEERS), "Ratio", "Python, ms", "CPU, ms"]
    heads += ["Passes", "Peak, MiB", "Peer's peak", "Serial"]
    print_line("Row", *heads)
    print("|---|" + "--:|" * len(heads))
    failed, ratios = [], []
    for name in filter(lambda name: re.search(options.only, name, re.I), ROWS):
        peers = peers_of(name, folder, options, failed)
        best = min(peers.values(), key=lambda figures: figures["time"], default=None)
        for spelling in range(1 + options.spellings * len(ROWS[name].others)):
            label = f"{name}, spelling {spelling + 1}" if spelling else name
            if not (ours := in_child("tensordb", name, spelling, folder)):
                failed.append(label)
                continue
            if ours["peak"] > options.memory + BESIDE_BUDGET + ours["result"]:
                failed.append(f"{label} (memory)")
            ratio = best and best["time"] / ours["time"]
            ratios += [ratio] if best and not spelling else []
            cells = [ms(peers[peer.name]["time"]) if peer.name in peers else "" for peer in PEERS]
            cells += [f"{ratio:.1f}x" if best else "", ms(ours["build"]), ms(ours["cpu"])]
            cells += [max(int(n or 1) for n in re.findall(CUBE_READS, ours["plan"]))]
            cells += [ours["peak"] >> 20, (best and best["peak"] >> 20) or ""]
            cells += [serial_fraction(ours, options.threads)]
            print_line(label, ms(ours["time"]), *cells)
            if options.explain:
                print(ours["plan"])
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, lowest", end=" ")
        print(f"{min(ratios):.1f}x. The aim is {TARGET}x, with no row under {LEAST}x.")
    return failed


def megabytes(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def print_setting(folder):
    paths = dict.fromkeys(folder / system.files for system in SYSTEMS.values())
    sizes = (f"{path.name} {megabytes(path):.0f}" for path in paths if path.exists())
    print(f"\nSizes in MB: {', '.join(sizes)}.")
    found = {one.name.lower(): one.version for one in distributions()}
    versions = [f"{name} {found[name]}" for name in PACKAGES if name in found]
    cdo = subprocess.getoutput("cdo --version")
    versions += [f"CDO {number}" for number in re.findall(r"Operators version (\S+)", cdo)]
    print(f"Versions: {', '.join(versions)}.")


def create(folder, options):
    """Whatever is missing. Files get their names only when they are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind in [Engine, *PEERS * (not options.alone)]:
        if not (system := kind(folder, options)).path.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                path = Path(scratch) / system.files
                if kind is Engine:
                    create_store(path, options.variant)
                else:
                    path.mkdir()
                    system.create(path)
                path.rename(system.path)


def bytes_of(text):
    number, unit = re.fullmatch(r"([\d.]+)\s*([MG])B?", text.upper()).groups()
    return int(float(number) * {"M": 1e6, "G": 1e9}[unit])


def parse_options():
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("--only", default="", help="rows whose names match this pattern")
    add("--alone", action="store_true", help="without the peers, which load the cube")
    add("--folder", type=Path, help="keep the data and the peers' times there")
    add("--repeat", type=int, default=3, help="timed runs of each row")
    add("--memory", type=bytes_of, default=256 << 20, help="tensordb's budget")
    add("--threads", type=int, help="tensordb's threads")
    add("--spellings", action="store_true", help="add other ways to write the rows")
    add("--window", type=int, default=climate_rows.WINDOW, help="steps in the rolling mean")
    add("--cold", action="store_true", help="drop the files from the page cache before each run")
    add("--explain", action="store_true", help="print each plan")
    add("--measure", nargs=3, help=argparse.SUPPRESS)
    add = parser.add_argument_group("the data").add_argument
    add("--size", type=bytes_of, help="of the cube as float32, as in 10GB; 600MB by default")
    add("--quick", action="store_const", const=75_000_000, dest="size", help="an eighth of that")
    add("--dtype", choices=["float32", "float64", "packed"], help="packed is int16 with a scale")
    add("--time-last", action="store_true", help="make time the last axis")
    add("--levels", type=int, help="give the cube a fourth axis of this length")
    add("--hours", type=int, help="between steps; 24 by default")
    add("--regions", type=int, help="about this many in the raster; 20 by default")
    add("--variables", type=int, help="cut the cube's size into this many variables")
    add("--field", metavar="FILE.nc", help="fill the cube by repeating a real field")
    parser.set_defaults(**Variant()._asdict())
    options = parser.parse_args()
    options.variant = Variant(*(getattr(options, name) for name in Variant._fields))
    return options


def main():
    options = parse_options()
    climate_rows.WINDOW = options.window
    warnings.simplefilter("ignore")  # NumPy's of land, and Zarr's of its metadata
    if options.measure:
        system, name, spelling = options.measure
        system = SYSTEMS[system](options.folder / options.variant.name, options)
        analysis = [ROWS[name].analysis, *ROWS[name].others][int(spelling)]
        return print(json.dumps(measure(system, ROWS[name], analysis, options)))
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        folder = (options.folder or Path(scratch)).resolve() / options.variant.name
        create(folder, options)
        failed = report(folder, options)
        print_setting(folder)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
