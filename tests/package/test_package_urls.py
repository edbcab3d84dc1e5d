"""Sealed stores that are read over HTTP."""

import gzip
import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import tensordb
import tensordb.dask
import xarray as xr
from doors import TOOL, environment
from servers import Server, free_ports

RNG = np.random.default_rng(19)
A = RNG.integers(0, 1 << 20, (96, 256, 256)).astype("f4")
S = scipy.sparse.random_array((3000, 2000), density=0.1, rng=RNG, format="csr")
WORDS = np.array([f"cell-{i * 7919 % 50021}" for i in range(50000)])
NOTE = "long " * 3000
TIME = xr.date_range("2020-01-01", periods=len(A))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with tensordb.open(folder / "open.tdb") as db:
        cube = xr.Dataset({"a": (("time", "y", "x"), A)}, {"time": TIME})
        tensordb.xarray.store(cube, db)
        db.update({"other/s": S, "other/words": WORDS, "other/v": np.arange(3000.0)})
        db.attrs["note"] = NOTE
        db.snapshot("before")
        db["other/v"][...] += 1
        db.backup(folder / "x.tdb", sealed=True)
    return folder


@pytest.fixture
def server(folder):
    with Server(folder) as running:
        yield running


@pytest.fixture
def url(server):
    return f"{server.url}/x.tdb"


def tool(*arguments):
    command = [TOOL, *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)


QUERIES = {
    "a[:, 70, 9]": A[:, 70, 9],
    "a[9:70, 30:200, ::-3]": A[9:70, 30:200, ::-3],
    "max(a * 2, axis=0)": (A * 2).max(0),
    "min(a.T, axis=1)": A.T.min(1),
    "sum(float64(a[1:]) - a[:-1])": (A[1:].astype("f8") - A[:-1]).sum(),
    "max(concatenate([a[50:], -a[:50]]), axis=2)": np.concatenate([A[50:], -A[:50]]).max(2),
    'max(groupby(a, "time.month"))': np.stack([A[TIME.month == m].max(0) for m in (1, 2, 3, 4)]),
    "max(max(rolling(a, 5, axis=0))[4:], axis=0)": A.max(0),
    "median(a, axis=0)": np.median(A, 0),
    "cumsum(float64(a), 0)[-1]": A.sum(0, "f8"),
    "a[[90, 3, 40], [200, 0, 100]]": A[[90, 3, 40], [200, 0, 100]],
    "a[a > 1048000]": A[A > 1048000],
    "topk(flatten(a), 5)": np.sort(A, None)[:-6:-1],
    "max(`other/s` * 2, axis=0)": S.max(0).toarray() * 2,
    "`other/s`[[2999, 5, 1500]]": S[[2999, 5, 1500]].toarray(),
    "`other/words`[::-1]": WORDS[::-1],
}


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("memory", [None, 1 << 20])
def test_answers_are_right_and_take_few_requests(server, url, folder, query, memory):
    with tensordb.open(url, memory=memory) as db:
        np.testing.assert_array_equal(np.asarray(db.query(query)), QUERIES[query])
    if not memory:
        assert len(server.requests) <= 40  # for 192 chunks
        assert server.bytes_sent <= (folder / "x.tdb").stat().st_size


def test_a_cell_takes_its_chunk_and_a_sum_no_values(server, url, folder):
    assert float(tool("query", url, "a[50, 100, 200]").stdout) == A[50, 100, 200]
    assert len(server.requests) <= 3 and server.bytes_sent < 300_000
    server.forget()
    assert float(tool("query", url, "sum(a)").stdout) == pytest.approx(A.sum(dtype="f8"))
    assert len(server.requests) == 1


def test_a_deep_index_is_fetched_only_where_it_is_needed(tmp_path):
    values = np.arange(200 * 200 * 4).reshape(200, 200, 4)
    with tensordb.open(tmp_path / "open.tdb") as db, Server(tmp_path) as server:
        db.store("a", values, chunks=(1, 1, 4))
        db.backup(tmp_path / "x.tdb", sealed=True)
        db.backup(tmp_path / "plain.tdb")
        assert (tmp_path / "x.tdb").stat().st_size <= (tmp_path / "plain.tdb").stat().st_size
        assert tool("verify", tmp_path / "x.tdb").stdout == "ok\n"
        with tensordb.open(f"{server.url}/x.tdb") as remote:
            assert remote["a"][150, 7, 1] == values[150, 7, 1]
            assert len(server.requests) <= 8 and server.bytes_sent < 400_000
            server.forget()
            assert remote["a"].sum() == values.sum()
            assert len(server.requests) <= 12


@pytest.mark.plain_only
def test_a_vast_object_costs_no_memory_to_open(tmp_path, python):
    with tensordb.open(tmp_path / "open.tdb") as db, Server(tmp_path) as server:
        db["v"] = [1, 2, 3]
        db.backup(tmp_path / "x.tdb", sealed=True)
        (tmp_path / "x.tdb").chmod(0o600)
        os.truncate(tmp_path / "x.tdb", 1 << 41)
        process = python(f"""
            import re, tensordb
            db = tensordb.open("{server.url}/x.tdb")
            assert db["v"][2] == 3
            print(re.search(r"RssAnon:(.*)kB", open("/proc/self/status").read())[1])
        """)
        assert int(process.communicate(timeout=60)[0]) < 64 << 10


@pytest.mark.plain_only
def test_a_lack_of_address_space_is_named(url):
    command = ["sh", "-c", 'ulimit -v 400000; exec "$0" ls "$1"', TOOL, url]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "ulimit -v" in done.stderr


def test_all_of_a_store_is_there(url, tmp_path):
    with tensordb.open(url, "r") as db:
        assert db.info().sealed and db.attrs["note"] == NOTE
        assert db["other/v"][5] == 6 and db.read("before")["other/v"][5] == 5
        assert next(iter(db["other/s"].batches(100, shuffle=True, seed=0))).shape == (100, 2000)
        db.verify()
        db.backup(tmp_path / "copy.tdb")
    with tensordb.open(tmp_path / "copy.tdb") as copy:
        copy["a"][0] = 0
        copy.verify()
        np.testing.assert_array_equal(copy.read("before")["a"], A)


def test_a_sealed_copy_from_release_0_1(tmp_path):
    packed = Path(__file__).parents[1] / "python" / "fixtures" / "format-1-sealed.gz"
    (tmp_path / "old.tdb").write_bytes(gzip.decompress(packed.read_bytes()))
    with Server(tmp_path) as server, tensordb.open(f"{server.url}/old.tdb") as remote:
        with tensordb.open(tmp_path / "old.tdb") as local:
            assert list(remote) == list(local) != []
            for name in local:
                corner = (slice(99),) * local[name].ndim
                np.testing.assert_array_equal(remote[name][corner], local[name][corner])
        remote.verify()


def first_cell(store):
    return float(store["a"][90, 0, 0])


def test_xarray_dask_pickles_and_forks(url):
    expected = xr.DataArray(A, {"time": TIME}, ("time", "y", "x")).resample(time="MS").max()
    for ds in (
        tensordb.xarray.open(url),
        xr.open_dataset(f"{url}?key=1", engine="tensordb", chunks={}),
    ):
        assert ds.a.resample(time="MS").max().equals(expected)
    assert tensordb.dask.from_tensor(url, "a").max().compute() == A.max()
    with tensordb.open(url) as db, multiprocessing.get_context("fork").Pool(1) as pool:
        assert pickle.loads(pickle.dumps(db["a"][5].max())) == A[5].max()
        assert pool.apply(first_cell, [db]) == first_cell(db) == A[90, 0, 0]


def test_it_cannot_be_written(url):
    with pytest.raises(tensordb.ReadOnlyError, match="sealed"):
        tensordb.open(url)["b"] = 1
    assert "sealed" in tool("exec", url, "b = 1").stderr
    assert "sealed" in tool("compact", url).stderr


def now_and_then(answer, every):
    turn = itertools.count()
    return lambda request: next(turn) % every == 0 and (answer(request) or True)


PASSING = {
    "busy": (lambda request: request.reply(503), 4),
    "throttled": (lambda request: request.reply(429), 4),
    "hangs up": (lambda request: setattr(request, "close_connection", True), 4),
    "breaks off": (lambda request: request.send_file(cut=50_001), 1),
    "offers less": (lambda request: request.send_file(most=99_999), 1),
    "says 200": (lambda request: request.send_file(code=200), 1),
    "stalls": (lambda request: time.sleep(3), 1000),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_passes_changes_nothing(server, url, fault):
    server.fault = now_and_then(*PASSING[fault])
    with tensordb.open(url, timeout=1) as db:
        np.testing.assert_array_equal(db["a"][:32], A[:32])


def wrong_range(request):
    request.headers.replace_header("Range", "bytes=1-999")
    request.send_file()


LASTING = {
    r"refused \(HTTP 500\)": lambda request: request.reply(500),
    r"access is denied \(HTTP 403\)": lambda request: request.reply(403),
    "ignores Range": lambda request: request.send_file(ranged=False),
    "other bytes": wrong_range,
    "timed out": lambda request: time.sleep(2),
}


@pytest.mark.parametrize("message", LASTING)
def test_a_fault_that_lasts_is_named_and_leaves_the_store_usable(server, url, message):
    with tensordb.open(f"{url}?signature=secret", timeout=0.3) as db:
        server.fault = now_and_then(LASTING[message], 1)
        with pytest.raises(tensordb.Error, match=message) as caught:
            db["a"][40].compute()
        assert url in str(caught.value) and "secret" not in str(caught.value) + repr(db)
        server.fault = lambda request: False
        np.testing.assert_array_equal(db["a"][40], A[40])


def test_the_query_of_a_url_is_not_shown(url):
    signed = f"{url}?signature=secret"
    shown = tool("info", signed).stdout
    assert url in shown and "secret" not in shown
    with tensordb.open(signed) as db:
        pass
    with pytest.raises(tensordb.MisuseError, match="closed") as caught:
        db["a"]
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("{}/absent.tdb", "no such object"),
        ("{}/open.tdb", "not sealed"),
        ("{}/page.html", "not a tensordb store"),
        ("{}/empty", "is empty"),
        ("{}/half.tdb", "cut short"),
        ("ftp://127.0.0.1/x.tdb", "must start with http"),
        ("http://me:secret@127.0.0.1/x.tdb", "cannot hold a user or password"),
        ("s3://bucket", "names no object"),
        ("s3://bucket/a/../x.tdb", ". or .. as a part"),
        ("s3://bucket/./x.tdb", ". or .. as a part"),
    ],
)
def test_what_cannot_be_opened(server, folder, address, message):
    (folder / "page.html").write_text("<html>Sign in</html>")
    (folder / "empty").touch()
    (folder / "half.tdb").write_bytes((folder / "x.tdb").read_bytes()[:1_000_000])
    said = tool("ls", address.format(server.url)).stderr
    assert message in said and "secret" not in said and "import" not in said


def test_a_server_that_is_down():
    with pytest.raises(tensordb.Error, match=r"127\.0\.0\.1.*connect"):
        tensordb.open(f"http://127.0.0.1:{free_ports(1)[0]}/x.tdb")


def test_a_small_store_needs_no_ranges_and_redirects_are_followed(tmp_path):
    with tensordb.open(tmp_path / "open.tdb") as db, Server(tmp_path) as server:
        db["v"] = [1, 2, 3]
        db.backup(tmp_path / "x.tdb", sealed=True)
        server.fault = now_and_then(
            lambda r: (
                r.send_file(ranged=False) if r.file.exists() else r.reply(302, Location="/x.tdb")
            ),
            1,
        )
        assert tool("query", f"{server.url}/moved", "sum(v)").stdout == "6\n"


@pytest.mark.parametrize("has_tags", [True, False])
def test_an_object_that_is_replaced_never_gives_a_mixture(tmp_path, has_tags):
    values = RNG.integers(0, 256, (3000, 3000), "u1")
    for name, part in {"x": values, "next": values[::-1]}.items():
        with tensordb.open(tmp_path / f"open-{name}.tdb") as db:
            db.store("a", part, chunks=(1, 3000))
            db.backup(tmp_path / f"{name}.tdb", sealed=True)
    with Server(tmp_path) as server:
        server.tags = has_tags
        db = tensordb.open(url := f"{server.url}/x.tdb")
        assert db["a"][0, 0] == values[0, 0]
        (tmp_path / "next.tdb").replace(tmp_path / "x.tdb")
        with pytest.raises(tensordb.Error, match="was replaced" if has_tags else "another copy"):
            db["a"][2000].compute()
        assert tensordb.open(url)["a"][0, 0] == values[-1, 0]


def test_a_flipped_bit_is_damage(folder, tmp_path):
    data = bytearray((folder / "x.tdb").read_bytes())
    data[3_000_000:3_010_000:999] = bytes(11)
    (tmp_path / "x.tdb").write_bytes(data)
    with Server(tmp_path) as server, pytest.raises(tensordb.CorruptError):
        tensordb.open(f"{server.url}/x.tdb")["a"].compute()


@pytest.mark.parametrize("answered", [0, 1])
def test_ctrl_c_ends_a_wait(server, url, answered):
    waiting = threading.Event()
    server.fault = lambda _: len(server.requests) > answered and (waiting.set() or time.sleep(60))
    command = [TOOL, "query", url, "std(a)", "--timeout", "1000"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as process:
        assert waiting.wait(30)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) in (130, -signal.SIGINT)


def test_ctrl_c_is_a_keyboard_interrupt(server, url, python):
    waiting = threading.Event()
    server.fault = lambda _: len(server.requests) > 1 and (waiting.set() or time.sleep(60))
    process = python(f"""
        import tensordb
        try:
            tensordb.open("{url}", timeout=1000)["a"].std().compute()
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert waiting.wait(30)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == "stopped\n"


def test_certificates_are_checked(folder, tmp_path, monkeypatch):
    make = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -addext subjectAltName=IP:127.0.0.1 -keyout both.pem -out both.pem"""
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    with Server(folder, certificate=tmp_path / "both.pem") as server, Server(folder) as plain:
        with pytest.raises(tensordb.Error, match="certificate"):
            tensordb.open(f"{server.url}/x.tdb")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
        np.testing.assert_array_equal(tensordb.open(f"{server.url}/x.tdb")["a"][7], A[7])
        with pytest.raises(tensordb.Error, match=r"certificate|host name"):
            tensordb.open(f"https://localhost:{server.server_port}/x.tdb")
        server.fault = now_and_then(lambda r: r.reply(302, Location=f"{plain.url}/x.tdb"), 1)
        with pytest.raises(tensordb.Error, match="http"):
            tensordb.open(f"{server.url}/x.tdb")
        assert not plain.requests
