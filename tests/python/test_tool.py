"""The tool as a process: its statuses, its streams, and what it leaves behind."""

import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import BUILD, PROGRAM_ENVIRONMENT, ROOT, Store, tool

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
COMMANDS = "import ls info query plot explain exec shell export snapshot diff verify backup compact"
LONG = "sum(sin(arange(2e10)))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    with Store("x.tdb") as store:
        store.put("a", A, chunks=(1, 3, 2))
        store.commit()
    return tmp_path


def start(*args, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = ["env", "--default-signal=INT", BUILD / "tensordb", *args]
    return subprocess.Popen(command, text=True, env=PROGRAM_ENVIRONMENT, **{**pipes, **options})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if "-lock" not in path.name}


def test_results_and_nothing_else_go_to_standard_output():
    done = tool("query", "x.tdb", "a[1]")
    assert (done.stdout, done.stderr) == (f"{A[1]}\n", "")
    assert tool("query", "x.tdb", "-a[1, 2, 3]").stdout == "-23.0\n"
    assert tool("--threads", 1, "query", "--memory=64M", "x.tdb", "a.shape").stdout == "(2, 3, 4)\n"
    assert json.loads(tool("query", "x.tdb", "a", "--json").stdout) == A.tolist()
    assert tool("exec", "x.tdb", "b = a").stdout == ""
    assert tool("query", "x.tdb", "b * 2", "-o", "b.npy").stdout == ""
    np.testing.assert_array_equal(np.load("b.npy"), A * 2)


@pytest.mark.parametrize(
    "args, advice",
    [
        ([], "usage: tensordb COMMAND STORE"),
        (["qeury", "x.tdb", "a"], "did you mean 'query'?"),
        (["list", "x.tdb"], "did you mean 'ls'?"),
        (["x.tdb", "ls"], "the command comes first: tensordb ls x.tdb"),
        (["x.tdb"], "tensordb shell x.tdb"),
        (["frobnicate"], "tensordb --help lists them"),
        (["query", "sum(a)"], "usage: tensordb query STORE EXPR"),
        (["import", "a.npy"], "the first is the store"),
        (["query", "x.tdb", "a", "+", "1"], "one pair of 'quotes'"),
        (["query", "x.tdb", "a", "--jsno"], "did you mean --json?"),
        (["query", "x.tdb", "a", "-json"], "did you mean --json?"),
        (["ls", "x.tdb", "-l"], "see tensordb ls --help"),
        (["query", "x.tdb", "a", "-o"], "--output needs a value"),
        (["query", "x.tdb", "a", "--json", "-o", "a.json"], "> FILE"),
        (["query", "x.tdb", "a", "--memory", "lots"], "such as 64M"),
        (["query", "x.tdb", "a", "--memory", "512"], "as in 512M"),
        (["query", "x.tdb", "a", "--threads", "0"], "from 1 up"),
        (["exec", "new.tdb"], "statements or -f SCRIPT"),
        (["plot", "x.tdb", "a[0]", "-o", "a.jpg"], "name it a.png"),
        (["plot", "x.tdb", "a[0]", "--size", "800"], "such as 800x600"),
        (["plot", "x.tdb", "a[0]", "--range", "2,1"], "the lower end and then the upper"),
    ],
)
def test_wrong_usage_gives_status_2_and_advice(folder, args, advice):
    before = contents(folder)
    done = tool(*args, status=2)
    assert advice in done.stderr
    assert done.stdout == ""
    assert contents(folder) == before


@pytest.mark.parametrize(
    "args, cause",
    [
        (["query", "x.tdb", "sum(aa)"], "no tensor 'aa'; did you mean 'a'?"),
        (["info", "x.tdb", "a", "b", "--json"], "no tensor 'b'"),
        (["ls", "x.tdb", "a", "b", "--json"], "no tensor 'b'"),
        (["query", "x.tdb", "temperature"], "The ls command lists the tensors"),
        (["ls", "x"], "did you mean x.tdb?"),
        (["ls", "."], "a store is one file"),
        (["ls", "x.tdb", "b*"], "no tensor's name matches"),
        (["exec", "x.tdb", "b = a; c = a + a.T"], "(2, 3, 4)"),
        (["exec", "x.tdb", "a[0] = 1; a[2] = 1"], "index 2"),
        (["exec", "x.tdb", "a[0] = 1; del a; assert False, 'no'"], "assertion failed: no"),
        (["exec", "new.tdb", "b = ones(5); assert sum(b) == 4"], "assertion failed"),
        (["exec", "x.tdb", "b = " + "(" * 50000 + "1" + ")" * 50000], "deep"),
        (["query", "x.tdb", "1" + "-" * 100000 + "a"], "deep"),
        (["exec", "x.tdb", "a.npy"], "use -f a.npy"),
        (["exec", "new.tdb", "-f", "a.npy"], "not UTF-8 text"),
        (["exec", "new.tdb", "-f", "missing"], "cannot open missing"),
        (["query", "a.npy", "1"], "tensordb import STORE FILE"),
        (["exec", "a.npy", "b = 1"], "not a tensordb store"),
        (["import", "a.npy", "x.tdb"], "the store comes first"),
        (["import", "new.tdb", "a.npy", "missing.npy"], "missing.npy"),
        (["query", "x.tdb", "a", "--at", "monday"], "no snapshot 'monday'"),
        (["plot", "x.tdb", "a"], "take a plane with [0]"),
        (["plot", "x.tdb", "sum(a)"], "print it with query"),
        (["plot", "x.tdb", "a[0] * 1j"], "plot their abs"),
        (["plot", "x.tdb", "a[0, :0]"], "nothing to plot"),
    ],
)
def test_a_failure_gives_one_message_and_changes_nothing(folder, args, cause):
    before = contents(folder)
    done = tool(*args, status=1)
    assert cause in done.stderr
    assert done.stderr.count("tensordb: ") == 1
    assert len(done.stderr) < 500
    assert done.stdout == ""
    assert contents(folder) == before
    assert [path.name for path in folder.glob("*-lock")] == ["x.tdb-lock"]


@pytest.mark.parametrize("command", COMMANDS.split())
def test_only_import_exec_and_shell_make_a_store(folder, command):
    makers = {"import": ["a.npy"], "exec": ["b = 1"], "shell": []}
    others = {"query": ["1"], "plot": ["1"], "explain": ["1"], "export": ["b.npy"]}
    args = {**makers, **others, "snapshot": ["s"], "diff": ["s"], "backup": ["c.tdb"]}.get(
        command, []
    )
    tool(command, "new.tdb", *args, status=int(command not in makers), input="")
    assert bool(list(folder.glob("new.tdb*"))) == (command in makers)


def test_an_output_file_never_replaces_a_store(folder):
    os.symlink("x.tdb", "link.npy")
    shutil.copy("x.tdb", "other.png")
    before = contents(folder)
    for args in [
        ["query", "x.tdb", "a", "-o", "link.npy"],
        ["query", "x.tdb", "a", "-o", "x.tdb-lock", "--format", "npy"],
        ["export", "x.tdb", "x.tdb", "--format", "npy"],
        ["plot", "x.tdb", "a[0]", "-o", "other.png"],
    ]:
        assert "never replaces" in tool(*args, status=1).stderr
    assert contents(folder) == before


def test_control_characters_do_not_reach_the_terminal():
    text = "\x1b]0;title\x07 \x9b31m \x7f \r"
    tool("exec", "x.tdb", f"a.attrs['k'] = {text!r}; attrs['k'] = [{text!r}]")
    runs = [
        tool("info", "x.tdb", text=False),
        tool("info", "x.tdb", "--json", text=False),
        tool("query", "x.tdb", "a.attrs['k']", text=False),
        tool("query", "x.tdb", "attrs", text=False),
        tool("shell", "x.tdb", input=b"a.attrs['k']"),
        tool("exec", "x.tdb", "assert False, a.attrs['k']", status=1, text=False),
        tool("ls", text, status=1, text=False),
    ]
    for done in runs:
        shown = (done.stdout + done.stderr).decode()
        assert "title" in shown
        assert shown.replace("\n", "").isprintable()
    assert json.loads(runs[1].stdout)["tensors"][0]["attrs"] == {"k": text}


def test_ls_and_info_describe_the_store():
    with Store("x.tdb") as store:
        store.put("g/s", np.diag([3, -4, 0]).astype(np.int16), sparse=True)
        store.put('g/"é"', [np.nan, 2.5, -1, np.nan])
        store.run("a.dims = ('t', None, 'x'); a.attrs['range'] = [0, inf]; attrs['title'] = 'T'")
        store.run("empty = zeros((0, 3)); gaps = full(3, nan); create('vast', (2**29, 2**29))")
        store.run("create('half', (2**29, 2**29), float16); half[5, 5] = 2; vast[7, 7] = -1")
        store.commit()
    described = json.loads(tool("info", "x.tdb", "--json").stdout)
    tensors = {each["name"]: each for each in described["tensors"]}
    assert described["store"]["attrs"] == {"title": "T"}
    assert described["store"]["bytes"] == os.path.getsize("x.tdb")
    assert (
        tensors["a"].items()
        >= {
            "shape": [2, 3, 4],
            "dtype": "float32",
            "layout": "dense",
            "chunks": [1, 3, 2],
            "dims": ["t", None, "x"],
            "min": 0,
            "max": 23,
            "attrs": {"range": [0, np.inf]},
        }.items()
    )
    assert tensors["a"]["ratio"] == pytest.approx(A.nbytes / tensors["a"]["stored_bytes"], 1e-3)
    assert tensors["g/s"].items() >= {"layout": "sparse", "entries": 2, "min": -4, "max": 3}.items()
    assert (tensors["vast"]["min"], tensors["half"]["max"]) == (-1, 2)
    assert tensors["empty"]["min"] is tensors["gaps"]["min"] is None

    listed = json.loads(tool("ls", "x.tdb", "--json").stdout)
    assert [each["name"] for each in listed] == sorted(tensors)
    assert all(each.items() <= tensors[each["name"]].items() for each in listed)
    for pattern in ["g/", "*/*"]:
        lines = tool("ls", "x.tdb", pattern).stdout.splitlines()
        assert [line.split()[0] for line in lines] == ['g/"é"', "g/s"]
    text = tool("info", "x.tdb").stdout
    for fact in ["t, None, x", "-1.0 to 2.5, and 2 NaN", "all NaN", "sparse, 2 entries", '"T"']:
        assert fact in text


def test_info_names_the_reader_that_holds_back_space():
    with start("shell", "x.tdb") as reader:
        print("begin read; 1", file=reader.stdin, flush=True)
        reader.stdout.readline()
        tool("exec", "x.tdb", "a += 1")
        assert f"the oldest, process {reader.pid}," in tool("info", "x.tdb").stdout


@pytest.mark.parametrize("inherited", [True, False])
def test_a_closed_pipe_ends_the_command_quietly(inherited):
    with start("query", "x.tdb", "arange(10**9)", "--json", restore_signals=inherited) as process:
        assert process.stdout.read(5) == "[0, 1"
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == -signal.SIGPIPE


def test_a_full_output_is_a_failure():
    with open("/dev/full", "w") as full, start("ls", "x.tdb", stdout=full) as process:
        assert "cannot write standard output" in process.stderr.read()
    assert process.returncode == 1


def test_a_waiting_writer_says_so_and_can_give_up():
    with Store("x.tdb"):
        assert "busy" in tool("exec", "x.tdb", "b = 1", "--timeout", 0, status=1).stderr
        waiting = start("exec", "x.tdb", "b = 2")
        assert "waiting for another writer" in waiting.stderr.readline()
    assert waiting.communicate() == ("", "")
    assert tool("query", "x.tdb", "b").stdout == "2\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_rolls_back_and_ends_the_process(number):
    with start("shell", "x.tdb", "--threads=1") as process:
        print(f"begin; a += 1; max(a)\n{LONG}\ncommit", file=process.stdin, flush=True)
        assert process.stdout.readline() == "24.0\n"
        process.send_signal(number)
        assert "rolled back" in process.communicate(timeout=100)[1]
    assert process.returncode == -number
    assert tool("query", "x.tdb", "max(a)").stdout == "23.0\n"


def test_help_and_the_manual_cover_every_command():
    overview, manual = tool("--help").stdout, tool("--manual").stdout
    assert tool("--complete", "").stdout.split() == COMMANDS.split()
    for command in COMMANDS.split():
        text = tool(command, "--help").stdout
        assert text == tool("help", command).stdout == tool(command, "x.tdb", "--no", "-h").stdout
        assert f"tensordb {command} " in text.split("Examples:\n")[1]
        assert f"\n  {command} " in overview
        assert f".SS {command} STORE" in manual
        for option in tool("--complete", command, "-").stdout.split():
            assert option in text
            assert option.replace("-", "\\-") in manual


def test_help_and_the_docs_list_the_same_formats():
    listed = re.findall(r"^  ([\w-]+) \(([^;)]+)", tool("import", "--help").stdout, re.M)
    page = (ROOT / "docs/formats.md").read_text().replace("`", "")
    assert listed == re.findall(r"^\| ([\w-]+) \| (\.[^|]+|no extension) \|", page, re.M)
    assert tool("--complete", "export", "--format", "").stdout.split() == [n for n, _ in listed]
    assert "npz (.npz; several tensors)" in tool("--manual").stdout


@pytest.mark.parametrize(
    ("name", "text", "options", "hint"),
    [
        ("a.csv", "1", [], "--replace, --append"),
        ("b.csv", "x\n1,5", [], "--delimiter , or --decimal ,"),
        ("b.csv", "x,y", [], "--delimiter C, --header N"),
        ("b.csv", "0\n0.3\n0.1", [], "--header N"),
        ("b.csv", "1.234;2", [], "--decimal C"),
        ("b.csv", "9007199254740993,0.5", [], "--dtype T"),
        ("b.csv", "0.5", ["--dtype", "int8"], "--dtype T"),
        ("b.dat", "1", [], "--format F"),
    ],
)
def test_a_refused_import_spells_the_option_that_helps(folder, name, text, options, hint):
    (folder / name).write_text(text)
    assert f"({hint}" in tool("import", "x.tdb", name, *options, status=1).stderr


@pytest.mark.parametrize(
    "line, expected",
    [
        ("ex", ["explain", "exec", "export"]),
        ("query x.tdb a --j", ["--json"]),
        ("info --threads 1 x.tdb ", ["\\$\\(touch\\ ran\\)", "a"]),
        ("query x.tdb a --at m", ["monday"]),
        ("import x.tdb a.npy --dtype com", ["complex64", "complex128"]),
        ("export x.tdb a", []),
        ("info missing.tdb ", []),
    ],
)
def test_bash_completion(folder, line, expected):
    tool("exec", "x.tdb", "`$(touch ran)` = 1")
    tool("snapshot", "x.tdb", "monday")
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _tensordb "$1" "${!#}"; for w in "${COMPREPLY[@]}"; do echo "$w"; done"""
    words = [ROOT / "tools" / "tensordb.bash", BUILD / "tensordb", *line.split(" ")]
    got = subprocess.check_output(
        ["bash", "-c", script, *words], text=True, env=PROGRAM_ENVIRONMENT
    )
    assert got.splitlines() == expected
    assert not (folder / "ran").exists()


def test_a_query_by_labels_on_the_sample_file(data):
    path = data / "netcdf" / "iris_ostia_monthly.nc"
    tool("import", "sst.tdb", path)
    query = 'nanmean(surface_temperature.sel(time="2008-06", latitude=slice(-2, 2)))'
    with pytest.importorskip("xarray").open_dataset(path) as ds:
        expected = ds.surface_temperature.sel(time="2008-06", latitude=slice(-2, 2))
        mean = float(expected.astype("f8").mean())
    assert float(tool("query", "sst.tdb", query).stdout) == pytest.approx(mean, 1e-6)
