"""What explain foretells, against counts made with NumPy."""

import re

import numpy as np
import pytest
from harness import ROOT, Store, tool

# Chunks of a whole tile each, so that summaries are asked chunk by chunk.
CHUNKS = (128, 256)
A = np.arange(1024 * 1024, dtype=np.float32).reshape(1024, 1024)
BLOCKS = A.reshape(8, 128, 4, 256)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("explain") / "x.tdb"
    with Store(path) as store:
        store.put("a", A, chunks=CHUNKS)
        store.put("s", A % 5 == 0, sparse=True)
        store.commit()
    return path


def counts(path, text, unit="chunks"):
    pattern = rf"^{unit}: (\d+) read, (\d+) answered from summaries, (\d+) skipped$"
    return tuple(map(int, re.search(pattern, tool("explain", path, text).stdout, re.M).groups()))


@pytest.mark.parametrize(
    "index", [":", "5", ":, 300", "100:200, ::-1", "::300, 255:257", "-1:0:-129"]
)
def test_a_slice_reads_the_chunks_under_it(path, index):
    chunk_of = np.arange(32).reshape(8, 4).repeat(128, 0).repeat(256, 1)
    touched = len(np.unique(eval(f"x[{index}]", {"x": chunk_of})))
    assert counts(path, f"sin(a)[{index}]") == (touched, 0, 32 - touched)
    shown = re.search(r"read (a[^;]*);", tool("explain", path, f"a[{index}]").stdout)[1]
    np.testing.assert_array_equal(eval(shown, {"a": A}).ravel(), eval(f"A[{index}]").ravel())


def test_summaries_answer_for_whole_chunks(path):
    assert counts(path, "sum(a)") == counts(path, "max(a.T)") == (0, 32, 0)
    assert counts(path, "mean(a[1:])") == (4, 28, 0)
    assert counts(path, "std(a)") == counts(path, "sum(a, axis=0)") == (32, 0, 0)
    undecided = int(((BLOCKS.min((1, 3)) <= 5e5) & (BLOCKS.max((1, 3)) > 5e5)).sum())
    for text in ["count_nonzero(a > 5e5)", "where(a > 5e5, 1, 2)"]:
        assert counts(path, text) == (undecided, 32 - undecided, 0)


def test_each_pass_counts(path):
    assert counts(path, "a - mean(a, axis=0)") == (64, 0, 0)
    assert counts(path, "a - mean(a)") == (32, 32, 0)


def test_pages_of_a_sparse_tensor(path):
    pages = int(re.search(r"in (\d+) pages", tool("info", path, "s").stdout)[1])
    assert counts(path, "sum(s)", "pages") == (0, pages, 0)
    assert counts(path, "sum(s, axis=0)", "pages") == (pages, 0, 0)
    assert counts(path, "s[0]", "pages") == (1, 0, pages - 1)
    assert "sort entries" in tool("explain", path, "s.T").stdout


def test_what_is_kept_goes_to_disk_past_the_budget(path):
    text = "sum(broadcast_to(sin(a), (100, 1024, 1024)) * arange(100)[:, None, None])"
    assert "4.19 MB in memory" in tool("explain", path, text).stdout
    assert "4.19 MB of temporary files" in tool("explain", path, text, "--memory", "4M").stdout


@pytest.mark.parametrize("text", ["s @ s", "s[[3, 1]]", "diagonal(s)", "index_add(s, [0], True)"])
def test_sorted_results_count_as_kept(path, text):
    lines = tool("explain", path, text).stdout.splitlines()
    assert any("keeping up to" in line for line in lines[:2])


def test_results_that_share_a_pass_count_it_once(path):
    text = "max(a, axis=0) - min(a, axis=0)"
    assert counts(path, text) == counts(path, "sum(a * a + sin(a))") == (32, 0, 0)
    assert counts(path, "max(a) + std(a)") == (32, 0, 0)
    assert tool("explain", path, text).stdout.count("one of 2 in a pass") == 2


def test_a_step_with_very_many_ways_to_it_is_counted_at_once(path):
    text = "let x = a; " + "let x = concatenate([x + 1, x + 2]); " * 25 + "sum(x)"
    assert counts(path, text) == (32 * 2**25, 0, 0)


def test_every_kind_of_stream_has_its_forecast_checked():
    """By tests/c/planning.c, against the counters of a run."""
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    kinds = set(re.findall(r'tdb_stream_class \w+(?:\[\])? = \{\s*\{?"([^"]+)"', sources))
    checked = re.findall(r'^    \{"([^"]+)",', (ROOT / "tests/c/planning.c").read_text(), re.M)
    assert kinds - set(checked) == {"source", "output", "rows"}  # in no query; they hold nothing


def test_nothing_is_computed(path):
    assert "reduce sum" in tool("explain", path, "sum(sin(arange(1e15)))").stdout
