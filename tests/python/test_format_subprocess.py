"""HDF5 and NetCDF files that are hard to read: damaged, vast, or in huge chunks."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from files import assert_same, entries, load, read
from harness import BUILD, PROGRAM_ENVIRONMENT, Store, tool
from tensordb import Error

CHUNK = 1 << 17
VAST = 10**6


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Makes a file with a chunk for each letter, on which libhdf5 Crashes, Hangs or works."""
    for name, value in {
        "HDF5_PLUGIN_PATH": BUILD / "plugins",
        "HANGING": tmp_path / "hanging",
    }.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setitem(PROGRAM_ENVIRONMENT, name, str(value))

    def make(name, letters):
        with h5py.File(tmp_path / name, "w") as file:
            x = file.create_dataset(
                "x",
                len(letters) * CHUNK,
                "u1",
                chunks=(CHUNK,),
                compression=305,
                allow_unknown_filter=True,
            )
            for i, letter in enumerate(letters.encode()):
                x.id.write_direct_chunk((i * CHUNK,), bytes([letter]) * CHUNK)
        return tmp_path / name

    return make


def family(pid):
    """The process and its descendants."""
    found = [pid]
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                found += family(int(child))
    return found


@pytest.mark.parametrize("name", ["bad.h5", "bad.nc"])
def test_the_tool_names_a_file_that_crashes_the_library(tmp_path, faulty, name):
    files = faulty("good.h5", "...."), faulty(name, "..C.")
    done = tool("import", tmp_path / "new.tdb", *files, "--append", status=1)
    assert re.fullmatch(f"tensordb: .*{name}: .* crashed, so it is probably damaged\n", done.stderr)
    assert not list(tmp_path.glob("new.tdb*"))


def test_a_library_that_scribbles_harms_neither_the_caller_nor_the_store(store, tmp_path, faulty):
    store.put("a", kept := np.arange(100_000.0))
    with pytest.raises(Error, match=r"bad\.h5: .* crashed"):
        load(store, faulty("bad.h5", "..C."))
    assert_same(read(store, faulty("good.h5", "..")), np.full(2 * CHUNK, ord("."), "u1"))
    store.commit()
    assert_same(store.query("a"), kept)
    assert tool("verify", tmp_path / "test.tdb").stdout == "ok\n"


@pytest.mark.parametrize("letters", ["H", "." * 30 + "H", "." * 31 + "H", "..H" + "." * 30])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_library_that_hangs(tmp_path, faulty, letters, number):
    command = [
        "env",
        "--default-signal=INT",
        BUILD / "tensordb",
        "import",
        "--threads=4",
        tmp_path / "new.tdb",
        faulty("bad.h5", letters),
    ]
    with subprocess.Popen(
        command, env=PROGRAM_ENVIRONMENT, stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "hanging").exists():
            assert process.poll() is None
            time.sleep(0.01)
        running = [os.pidfd_open(pid) for pid in family(process.pid)]
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == -number
    for handle in running:
        assert select.select([handle], [], [], 60)[0]
        os.close(handle)
    if number == signal.SIGINT:
        assert "bad.h5: stopped" in message
        assert not list(tmp_path.glob("new.tdb*"))


FORKING = """
import os, signal, threading, time, tensordb

def fork_and_import():
    while not os.path.exists("hanging"):
        time.sleep(0.01)
    if not (child := os.fork()):
        with tensordb.open("child.tdb") as db:
            db.import_file("good.h5")
            db.export("copy.nc")
            print(db["x"].max().item(), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=fork_and_import).start()
with tensordb.open("parent.tdb") as db:
    try:
        db.import_file("bad.h5")
    except KeyboardInterrupt:
        print(list(db), db.import_file("good.h5"))
"""


def test_python_may_fork_during_an_import_and_then_stop_it(tmp_path, faulty):
    faulty("bad.h5", ".H")
    faulty("good.h5", "a")
    settings = {**os.environ, "PYTHONPATH": BUILD / "python"}
    shown = subprocess.check_output(
        [sys.executable, "-c", FORKING], cwd=tmp_path, env=settings, text=True, timeout=120
    )
    assert shown == f"{ord('a')}\n[] ['x']\n"


def test_no_process_outlives_the_transaction(store, faulty):
    before = family(os.getpid())
    load(store, faulty("good.h5", "."))
    assert family(os.getpid()) != before
    store.commit()
    assert family(os.getpid()) == before


PATCHES = [np.s_[:3, :2], np.s_[500_050:500_150, 70_010:70_320], np.s_[-5:, -7:]]


def write_patches(x):
    for i, patch in enumerate(PATCHES):
        x[patch] = np.arange(x[patch].size).reshape(x[patch].shape) % 1000 + i


def assert_same_around_patches(store, x, offset=0):
    for rows, columns in [(0, 0), (500_000, 70_000), (VAST - 400, VAST - 400), (123_456, 654_321)]:
        got = store.query(f"x[{offset + rows}:{offset + rows + 400}, {columns}:{columns + 400}]")
        assert_same(got, x[rows : rows + 400, columns : columns + 400])


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"compression": "gzip", "shuffle": True, "fillvalue": -7},
        {"fillvalue": np.nan, "maxshape": (None, None)},
    ],
)
def test_a_vast_dataset_costs_what_is_written(store, tmp_path, storage):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        write_patches(file.create_dataset("x", (VAST, VAST), "f4", chunks=(100, 110), **storage))
    with h5py.File(path) as file:
        load(store, path)
        assert_same_around_patches(store, file["x"])
        load(store, path, if_exists="append")
        assert_same_around_patches(store, file["x"], offset=VAST)


def test_a_vast_netcdf_variable_is_masked_where_it_is_unwritten(store, tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("t", None)
        file.createDimension("y", VAST)
        for name in ("x", "short"):
            file.createVariable(name, "i2", ("t", "y"), chunksizes=(100, 100), fill_value=-1)
        file["x"][VAST - 1, 5:8] = file["short"][2, 5:8] = [1, 2, 3]
    load(store, path)
    for row in (f"x[{VAST - 1}", "short[2"):
        assert_same(store.query(f"{row}, 4:9]"), np.float32([np.nan, 1, 2, 3, np.nan]))
    assert np.isnan(store.query("short[-1, -1]"))


def test_a_vast_dataset_that_is_all_fill_or_made_sparse(store, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("blank", (VAST, VAST), "i2", fillvalue=3)
        file.create_dataset("x", (VAST, VAST), "i2", chunks=(64, 64))[777_777, 5:7] = [8, 9]
    load(store, path, only="blank")
    assert store.query("blank[12345, -1]") == 3
    load(store, path, only="x", sparse=True)
    assert entries(store, "x") == ((VAST, VAST), {(777_777, 5): 8, (777_777, 6): 9})


@pytest.mark.parametrize("maxshape", [None, (None, 300), (200, None), (None, None)])
@pytest.mark.parametrize("patches", [1, 40])
def test_written_chunks_are_found_in_every_kind_of_index(store, tmp_path, maxshape, patches):
    with h5py.File(path := tmp_path / "a.h5", "w", libver=("v110", "v110")) as file:
        x = file.create_dataset(
            "x", (200, 300), "i4", chunks=(7, 9), maxshape=maxshape, fillvalue=5
        )
        for row, column in np.random.default_rng(0).integers((200, 300), size=(patches, 2)):
            x[row, column] = -row
        expected = x[:]
    assert_same(read(store, path), expected)


def peak_memory(*arguments):
    """Of the tool and its subprocess together, but for pages of files."""
    peak = 0
    with subprocess.Popen([BUILD / "tensordb", *arguments], env=PROGRAM_ENVIRONMENT) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                own = Path(f"/proc/{process.pid}/status").read_text()
                texts = [Path(f"/proc/{pid}/status").read_text() for pid in family(process.pid)]
                sizes = re.findall(r"RssAnon:\s*(\d+)", "".join(texts))
                peak = max(peak, sum(map(int, sizes + re.findall(r"RssShmem:\s*(\d+)", own))) << 10)
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


@pytest.mark.plain_only
@pytest.mark.parametrize("compressed", [False, True])
def test_a_huge_chunk_is_held_at_most_once(tmp_path, compressed):
    values = np.resize(np.arange(1009, dtype="f4"), (30, 1000, 1000))
    storage = {"compression": "gzip", "shuffle": True} if compressed else {}
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        x = file.create_dataset("x", values.shape, "f4", chunks=values.shape, **storage)
        x.attrs["_FillValue"] = np.float32(7)
        x.id.write_direct_chunk((0, 0, 0), shuffled_and_deflated(values) if compressed else values)
    peak = peak_memory("import", tmp_path / "test.tdb", path, "--memory=16M")
    assert peak < (16 + 64 << 20) + values.nbytes
    with Store(tmp_path / "test.tdb") as store:
        assert_same(store.query("x[:, ::37]"), np.where(values == 7, np.nan, values)[:, ::37])


def shuffled_and_deflated(values):
    return zlib.compress(values.view("u1").reshape(-1, values.itemsize).T.tobytes(), 1)


@pytest.mark.parametrize("shuffle", [False, True])
def test_huge_chunks_that_reach_past_the_edges(store, tmp_path, shuffle):
    values = np.arange(3 * 2200, dtype="f8").reshape(3, 2200)
    with h5py.File(path := tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset(
            "x",
            data=values,
            chunks=(2100, 2100),
            maxshape=(None, None),
            compression=1,
            shuffle=shuffle,
        )
    assert_same(read(store, path), values)
