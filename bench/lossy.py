"""Files and scans at equal error, beside omfiles, SZ3 and pcodec.

    ./dev bench lossy [--tolerance 0.025] [--steps 32] [--data PATH]

The real fields are public sample files in PATH, and are left out without it. Every system's error
is checked. A scan is `max(axis=-1)` on one thread, which a peer does with NumPy, slab by slab.
A peer's size is the smallest that any of its settings gives, and its time the shortest.
"""

import argparse
import io
import sys
import tempfile
import time
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import omfiles
import pcodec
from workloads import field

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "build" / "python"))

import tensordb  # noqa: E402

REAL = {
    "OSTIA sea temperature": ("iris_ostia_monthly.nc", "surface_temperature"),
    "NEMO sea temperature": ("iris_nemo_1m_20150101-20150201_grid-T.nc", "tos"),
    "Satellite brightness": ("iris_toa_brightness_stereographic.nc", "data"),
}
SLAB = 8  # planes that a peer reads at once, so that it reuses its memory


def fields(folder, steps):
    for title, (name, variable) in REAL.items():
        if not (folder / name).exists():
            print(f"{folder / name} is missing, so it is left out", file=sys.stderr)
            continue
        with h5py.File(folder / name) as file:
            values, fill = file[variable][...], file[variable].attrs["_FillValue"]
        yield title, np.where(values == fill, np.nan, values).reshape(-1, *values.shape[-2:])
    yield "Smooth, with noise", field(steps, 0)


def slabs(values):
    return [slice(at, min(at + SLAB, len(values))) for at in range(0, len(values), SLAB)]


def scan_by(read, values):
    return lambda: np.concatenate([read(slab).max(axis=-1) for slab in slabs(values)])


# Each system yields, for each of its settings: its bytes, a whole read, and a scan.


def with_tensordb(values, tolerance, folder):
    path = folder / "x.tdb"
    with tensordb.open(path, threads=1) as db:
        db.store("x", values, tolerance=tolerance)
    with tensordb.open(path, "r", threads=1) as db:
        x = db["x"]
        yield path.stat().st_size, lambda: np.asarray(x), lambda: np.asarray(x.max(axis=-1))


def with_omfiles(values, tolerance, folder):
    path = folder / "x.om"
    for chunks in [(1, 32, 32), (SLAB, 64, 64), (1, *values.shape[1:])]:
        writer = omfiles.OmFileWriter(str(path))
        fits_16_bits = np.nanmax(abs(values)) / (2 * tolerance) < 32000
        writer.close(
            writer.write_array(
                values,
                chunks=np.minimum(chunks, values.shape).tolist(),
                scale_factor=1 / (2 * tolerance),
                compression="pfor_delta_2d_int16" if fits_16_bits else "pfor_delta_2d",
            )
        )
        with omfiles.OmFileReader(str(path)) as file:

            def read(slab, file=file):
                return file[slab, :, :].reshape(-1, *values.shape[1:])

            yield path.stat().st_size, lambda: read(slice(0, len(values))), scan_by(read, values)
        path.unlink()


def with_omfiles_whole(values, tolerance, folder):
    """As most programs use it: the array is read, and then reduced."""
    for size, read, _ in with_omfiles(values, tolerance, folder):
        yield size, read, lambda read=read: read().max(axis=-1)


def with_sz3(values, tolerance, folder):
    """It has no NaN, so the gaps get a value far from the others, which is NaN again when read."""
    gap = np.float32(np.floor(np.nanmin(values)) - 100)
    has_gaps = np.isnan(values).any()
    chunks = (min(SLAB, len(values)), *values.shape[1:])
    with h5py.File(memory := io.BytesIO(), "w") as file:
        how = hdf5plugin.SZ3(absolute=tolerance)
        file.create_dataset("x", data=np.nan_to_num(values, nan=gap), chunks=chunks, **how)
    with h5py.File(memory, rdcc_nbytes=0) as file:

        def read(slab):
            part = file["x"][slab]
            return np.where(part < gap + 50, np.nan, part) if has_gaps else part

        yield len(memory.getvalue()), lambda: read(slice(None)), scan_by(read, values)


def with_pcodec(values, tolerance, folder):
    """It is lossless, so it is given the values rounded to the same grid as omfiles has."""
    step, gap = np.float32(2 * tolerance), np.iinfo(np.int32).min
    whole = np.nan_to_num(np.rint(values / (2.0 * tolerance), dtype=float), nan=gap).astype("i4")
    has_gaps = np.isnan(values).any()
    parts = {
        slab.start: pcodec.standalone.simple_compress(whole[slab].ravel(), pcodec.ChunkConfig())
        for slab in slabs(values)
    }

    def read(slab):
        part = pcodec.standalone.simple_decompress(parts[slab.start])
        floats = part.astype("f4") * step
        floats = np.where(part == gap, np.nan, floats) if has_gaps else floats
        return floats.reshape(-1, *values.shape[1:])

    size = sum(map(len, parts.values()))
    yield size, lambda: np.concatenate([*map(read, slabs(values))]), scan_by(read, values)


SYSTEMS = {
    "tensordb": with_tensordb,
    "omfiles": with_omfiles,
    "omfiles, read whole": with_omfiles_whole,
    "SZ3": with_sz3,
    "pcodec": with_pcodec,
}


def seconds(run):
    """The least processor time, of as many runs as fit in a fifth of a second, and at least two."""
    times = []
    while len(times) < 2 or sum(times) < 0.2:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def measure(name, values, tolerance):
    """Its compression ratio, and the GB/s of floats that it scans."""
    allowed = tolerance if name == "tensordb" else tolerance + 2 * np.spacing(np.nanmax(values))
    sizes, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        for size, read, scan in SYSTEMS[name](values, tolerance, Path(folder)):
            got = read()
            assert (np.isnan(got) == np.isnan(values)).all(), name
            assert np.nanmax(abs(got - values)) <= allowed, name
            assert np.array_equal(scan(), got.max(axis=-1), equal_nan=True), name
            sizes.append(size)
            times.append(seconds(scan))
    return values.nbytes / min(sizes), values.nbytes / min(times) / 1e9


def print_row(title, results):
    cells = [f"{ratio:.2f}; {speed:.1f}" for ratio, speed in results]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tolerance", type=float, default=0.025)
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data" / "netcdf")
    args = parser.parse_args()
    print(f"| Compression; scan in GB/s | {' | '.join(SYSTEMS)} |\n|---|{'--:|' * len(SYSTEMS)}")
    rows = []
    for title, values in fields(args.data, args.steps):
        rows.append([measure(name, values, args.tolerance) for name in SYSTEMS])
        print_row(f"{title}, {'x'.join(map(str, values.shape))}", rows[-1])
    print_row("Geometric mean", np.exp(np.log(rows).mean(axis=0)))


if __name__ == "__main__":
    main()
