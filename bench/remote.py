"""Reads by URL beside Zarr and TensorStore, from one server that delays each request."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "build" / "python"), str(ROOT / "tests" / "package")]

import servers  # noqa: E402
import tensordb  # noqa: E402

SIDE, AT_ONCE = 512, 128
LAYOUTS = {"small": (16, 64, 64), "medium": (32, 128, 128), "columns": (256, 32, 32)}
ROWS = {
    "Time series": (np.s_[:, 300, 200], None),
    "Box": (np.s_[100:200, 100:356, 100:356], None),
    "Deviation of all": (np.s_[...], "std"),
    "Mean over time": (np.s_[...], "mean"),
    "Sum of all": (np.s_[...], "sum"),
}


def make_field(days):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:SIDE, :SIDE].astype("f4") / SIDE
    field = rng.standard_normal((days, SIDE, SIDE), "f4")
    for day, plane in enumerate(field):
        plane += 280 + 10 * np.sin(6 * x + day / 58) * np.cos(4 * y)
    return field


def write_all(folder, field, peers):
    with tensordb.open(folder / "open.tdb") as db:
        db["a"] = field
        db.backup(folder / "x.tdb", sealed=True)
    (folder / "open.tdb").unlink()
    for name, chunks in LAYOUTS.items() if peers else ():
        import zarr

        codec = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
        zarr.create_array(folder / name, data=field, chunks=chunks, compressors=codec)


def reduce(slabs, fold):
    """By moments, since NumPy's own std() of the whole would take longer than the reading."""
    count = total = squares = 0
    if fold == "mean":
        sums = [(slab.sum(axis=0), len(slab)) for slab in slabs]
        return sum(part for part, _ in sums) / sum(days for _, days in sums)
    for slab in slabs:
        for plane in slab.reshape(len(slab), -1):
            shifted = plane - np.float32(280) if fold == "std" else plane
            count, total = count + plane.size, total + float(shifted.sum())
            squares += float(shifted @ shifted) if fold == "std" else 0
    return total if fold == "sum" else np.sqrt(squares / count - (total / count) ** 2)


def by_tensordb(url):
    a = tensordb.open(f"{url}/x.tdb", "r")["a"]
    return lambda key, fold: np.asarray(
        getattr(a, fold)(0 if fold == "mean" else None) if fold else a[key]
    )


def by_tensorstore(url):
    import tensorstore

    context = tensorstore.Context({"http_request_concurrency": {"limit": AT_ONCE}})
    a = tensorstore.open({"driver": "zarr3", "kvstore": f"{url}/"}, context=context).result()

    def slabs():
        reads = [a[day : day + 256].read() for day in range(0, a.shape[0] - 255, 256)]
        reads.append(a[256 * len(reads) :].read())
        return (values for read in reads if len(values := read.result()))

    return lambda key, fold: reduce(slabs(), fold) if fold else a[key].read().result()


def by_zarr(url):
    import obstore
    import zarr

    zarr.config.set({"async.concurrency": AT_ONCE})
    store = obstore.store.HTTPStore.from_url(url, client_options={"allow_http": True})
    a = zarr.open_array(zarr.storage.ObjectStore(store, read_only=True), mode="r", zarr_format=3)
    return lambda key, fold: reduce([a[key]], fold) if fold else a[key]


def best_time(opener, url, key, fold, expected):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        found = opener(url)(key, fold)
        times.append(time.perf_counter() - start)
        np.testing.assert_allclose(found, expected, rtol=1e-4 if fold else 0)
    return min(times)


def count_requests(folder, field):
    with servers.Server(folder) as server:
        for query, expected in {"a[77, 300, 200]": field[77, 300, 200], "sum(a)": None}.items():
            server.forget()
            with tensordb.open(f"{server.url}/x.tdb", "r") as db:
                found = db.query(query).item()
            assert expected is None or found == expected
            print(f"{query}: {len(server.requests)} requests, {server.bytes_sent / 1e6:.2f} MB")


def compare(url, field, peers):
    readers = {"Zarr": by_zarr, "TensorStore": by_tensorstore} if peers else {}
    for row, (key, fold) in ROWS.items():
        expected = reduce([field], fold) if fold else field[key]
        ours = best_time(by_tensordb, url, key, fold, expected)
        print(f"{row}: tensordb {ours * 1e3:.0f} ms")
        for name, opener in readers.items():
            times = {k: best_time(opener, f"{url}/{k}", key, fold, expected) for k in LAYOUTS}
            cells = (f"{LAYOUTS[k]} {t * 1e3:.0f} ms, {t / ours:.1f}x" for k, t in times.items())
            print(f"    {name}: {'; '.join(cells)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=1024, help="of 1 MiB each")
    parser.add_argument("--delay", type=float, default=0.03, help="in seconds")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    options = parser.parse_args()
    field = make_field(options.days)
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        folder = Path(name)
        write_all(folder, field, not options.alone)
        print(f"The store has {(folder / 'x.tdb').stat().st_size / 1e9:.2f} GB")
        count_requests(folder, field)
        command = [sys.executable, servers.__file__, folder, str(options.delay)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                compare(server.stdout.readline().strip(), field, not options.alone)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
