"""The tool's snapshot, verify, backup and compact."""

import resource
import signal
import subprocess

import numpy as np
import pytest
from harness import BUILD, PROGRAM_ENVIRONMENT, tool


@pytest.fixture
def path(tmp_path):
    tool("exec", tmp_path / "x.tdb", "a = arange(10)")
    return tmp_path / "x.tdb"


def total(path, *options):
    return int(tool("query", path, "sum(a)", *options).stdout)


def snapshots(path):
    return [line.split()[0] for line in tool("snapshot", path).stdout.splitlines()]


def test_restoring_first_keeps_the_present(path):
    tool("snapshot", path, "monday")
    assert "already" in tool("snapshot", path, "monday", status=1).stderr
    for number in (1, 2):
        tool("exec", path, f"a += {number}")
        assert f"before-restore-{number}" in tool("snapshot", path, "monday", "--restore").stderr
        assert total(path) == 45
        assert total(path, "--at", f"before-restore-{number}") == 45 + 10 * number
    assert "monday" in tool("snapshot", path, "mondy", "--restore", status=1).stderr
    tool("snapshot", path, "before-restore-1", "--delete")
    assert snapshots(path) == ["before-restore-2", "monday"]


@pytest.mark.parametrize("words", [["--delete"], ["--restore"], ["x", "--delete", "--restore"]])
def test_wrong_usage_of_snapshot(path, words):
    tool("snapshot", path, *words, status=2)


@pytest.mark.parametrize("words", [["snapshot", "s"], ["verify"], ["compact"], ["backup", "c.tdb"]])
def test_none_of_them_makes_a_store(tmp_path, words):
    tool(words[0], "x.tdb", *words[1:], status=1, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_sealed_copy_refuses_writes(path, tmp_path):
    copy = tmp_path / "copy.tdb"
    tool("backup", path, copy, "--sealed")
    assert "sealed" in tool("exec", copy, "a += 1", status=1).stderr
    assert (total(copy), tool("verify", copy).stdout) == (45, "ok\n")
    assert not (tmp_path / "copy.tdb-lock").exists()


def test_verify_names_the_region_and_the_rest_can_be_saved(path, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (300, 200), np.uint8)
    np.save(tmp_path / "noise.npy", noise)
    tool("import", path, tmp_path / "noise.npy", "--chunks", "100,100")
    image = bytearray(path.read_bytes())
    image[image.index(noise[250, 100:].tobytes())] ^= 1
    path.write_bytes(image)
    assert "'noise' at (200, 100)" in tool("verify", path, status=1).stderr
    assert "damaged" in tool("compact", path, status=1).stderr
    assert int(tool("query", path, "noise[250, 5]").stdout) == noise[250, 5]
    tool("exec", path, "del noise")
    tool("compact", path)
    assert (total(path), tool("verify", path).stdout) == (45, "ok\n")


def test_a_file_size_limit_is_an_error_and_not_a_signal(path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = tool("exec", path, "a = sin(arange(1000000))", status=1, preexec_fn=limit)
    assert "cannot write" in done.stderr
    assert (total(path), tool("verify", path).stdout) == (45, "ok\n")


def test_a_mapped_file_that_fails_ends_the_tool_with_a_message(path):
    command = [BUILD / "tensordb", "exec", path, "-f", "-"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=PROGRAM_ENVIRONMENT, cwd=path.parent, **pipes) as process:
        process.stdin.write(b" " * (1 << 20))  # returns only once the tool is reading
        process.stdin.flush()
        process.send_signal(signal.SIGBUS)
        message = process.stderr.read().decode()
    assert process.returncode == 1
    assert "a file was cut short" in message


def test_ctrl_c_gives_the_disk_back(path):
    command = [BUILD / "tensordb", "shell", path, "--memory=4M"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=PROGRAM_ENVIRONMENT, **pipes) as process:
        print("begin; b = sin(arange(1000000)); 1", file=process.stdin, flush=True)
        assert process.stdout.readline() == "1\n"
        assert path.stat().st_size > 4 << 20
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=100) == -signal.SIGINT
    assert path.stat().st_size < 64 << 10
    assert total(path) == 45
