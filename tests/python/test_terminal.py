"""What happens only at a terminal: editing, colour, the progress bar and Ctrl-C."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
import time

import pytest
from harness import BUILD, PROGRAM_ENVIRONMENT, tool

LONG = "sum(sin(arange(2e10)))"
BAR = r"computing \[[# ]+\] +\d+%  [\d.]+ \wB/s  [\d.]+ \w+ left"


class Terminal:
    def __init__(self, *args, **variables):
        self.master, slave = pty.openpty()
        self.unread = self.seen = ""
        settings = {
            "TERM": "xterm",
            "NO_COLOR": "",
            "TENSORDB_HISTORY": "history",
            "LC_ALL": "C.UTF-8",
        }
        self.process = subprocess.Popen(
            [
                "setsid",
                "--ctty",
                "env",
                "--default-signal=INT",
                BUILD / "tensordb",
                "--threads=1",
                *args,
            ],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**PROGRAM_ENVIRONMENT, **settings, **variables},
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def _read(self):
        assert select.select([self.master], [], [], 60)[0], self.seen
        try:
            text = os.read(self.master, 1 << 16).decode(errors="replace")
        except OSError:
            return False
        self.unread += text
        self.seen += text
        return True

    def expect(self, pattern):
        deadline = time.monotonic() + 60
        while not (match := re.search(pattern, self.unread)):
            assert self._read() and time.monotonic() < deadline, self.seen[-2000:]
        self.unread = self.unread[match.end() :]

    def type(self, keys):
        os.write(self.master, keys.encode())

    def answer(self, prompt, keys):
        self.expect(re.escape(prompt))
        # The line editor prompts before it takes over the terminal, which would lose a Ctrl-D.
        deadline = time.monotonic() + 60
        while prompt.startswith("tensordb") and termios.tcgetattr(self.master)[3] & termios.ICANON:
            assert time.monotonic() < deadline, self.seen
            time.sleep(0.001)
        self.type(keys)

    def finish(self):
        while self._read():
            pass
        return self.process.wait()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tool("exec", "x.tdb", "alpha = arange(4.0); `layer/w.0` = 77")
    return tmp_path


@pytest.mark.parametrize(
    "keys, result",
    [
        ("count_n\talp\t)", "3"),
        ("1+la\t", "78"),
        ("`layer/\t", "77"),
        ("-alp\t.ndi\t", "-1"),
        ("10-alp\t[1]", "9.0"),
        ("ls lay\t", "layer/w.0 "),
        ("let gamma = 55\rgam\t", "55"),
    ],
)
def test_tab_completes_names(keys, result):
    with Terminal("shell", "x.tdb") as terminal:
        for line in keys.split("\r"):
            terminal.answer("tensordb> ", line + "\r")
        terminal.expect("\n" + re.escape(result))


def test_history_lasts_and_is_private(folder):
    for keys in ["6 * 7\r", "\x1b[A\r"]:
        with Terminal("shell", "x.tdb") as terminal:
            terminal.answer("tensordb> ", keys)
            terminal.expect("\n42")
            terminal.answer("tensordb> ", "\x04")
            assert terminal.finish() == 0
    assert (folder / "history").stat().st_mode & 0o077 == 0


def test_ctrl_c_and_ctrl_d_spare_the_open_transaction():
    with Terminal("shell", "x.tdb") as terminal:
        terminal.answer("tensordb> ", "begin; b = 5\r")
        terminal.answer("tensordb*> ", f"b = {LONG}\r")
        terminal.expect(BAR)
        terminal.type("\x03")
        terminal.expect("interrupted")
        terminal.answer("tensordb*> ", "\x04")
        terminal.expect("a transaction is open")
        terminal.answer("tensordb*> ", "commit; quit\r")
        assert terminal.finish() == 0
    assert tool("query", "x.tdb", "b").stdout == "5\n"


def test_ctrl_c_takes_the_bar_and_a_new_store_away(folder):
    with Terminal("exec", "new.tdb", f"b = 1; c = {LONG}") as terminal:
        terminal.expect(BAR)
        terminal.type("\x03")
        assert terminal.finish() == -signal.SIGINT
        assert re.search("\r\x1b\\[K[^\r]*interrupted[^\r]*\r\n$", terminal.seen)
    assert not list(folder.glob("new.tdb*"))


def test_there_is_no_bar_off_a_terminal():
    command = [
        "timeout",
        "-s",
        "INT",
        "0.7",
        BUILD / "tensordb",
        "query",
        "x.tdb",
        LONG,
        "--threads=1",
    ]
    done = subprocess.run(command, capture_output=True, env=PROGRAM_ENVIRONMENT, check=False)
    assert b"computing" not in done.stderr
    assert done.stdout == b""


@pytest.mark.parametrize(
    "args", [["query", "x.tdb", "b"], ["plot", "x.tdb", "eye(5)"], ["plot", "x.tdb", "alpha"]]
)
def test_no_color_turns_colour_off(args):
    for refusal in ["", "1"]:
        with Terminal(*args, NO_COLOR=refusal) as terminal:
            terminal.finish()
            assert ("\x1b[" in terminal.seen) == (not refusal)


@pytest.mark.parametrize(
    "args",
    [
        ["export", "e.tdb", "-", "--format", "csv"],
        ["export", "e.tdb", "/dev/stdout", "--format", "tsv"],
        ["export", "e.tdb", "-", "--format", "raw"],
        ["export", "e.tdb", "-", "--format", "hdf5"],
        ["query", "e.tdb", "t.attrs['columns'][0]"],
        ["query", "e.tdb", "t.attrs", "--json"],
        ["info", "e.tdb"],
        ["info", "e.tdb", "--json"],
        ["ls", "e.tdb", "\x1b]0;x"],
        ["ls", "\x1b]0;x.tdb"],
        ["import", "e.tdb", "\x1b]0;x.csv"],
        ["exec", "e.tdb", "assert 0, t.attrs['columns'][0]"],
    ],
)
def test_no_text_of_the_user_s_commands_the_terminal(tmp_path, monkeypatch, args):
    monkeypatch.chdir(tmp_path)
    table = '"\x1b]0;x\x07\x9b",b\n27,93\n'
    tool("import", "e.tdb", "-", "--format=csv", "--as=t", "--dtype=uint8", input=table)
    with Terminal(*args, NO_COLOR="1") as terminal:
        while terminal._read():
            pass
    assert terminal.seen
    assert not re.search("[\x1b\x07\x9b]", terminal.seen)


def test_a_table_has_its_control_characters_spelled_only_for_a_terminal(tmp_path):
    path, table = tmp_path / "t.tdb", b'"r","a\x07"\n"r\x1b\r\n","\x1b[2J\r"\n'
    script = r"""r = array(["r\x1b\r\n"]); r.dims = "r"; c = array(["a\x07"]); c.dims = "c"
        t = array([["\x1b[2J\r"]]); t.dims = ("r", "c")"""
    tool("exec", path, script)
    export = ["export", path, "-", "t", "--format=csv"]
    assert tool(*export, text=False).stdout == table
    with Terminal(*export) as terminal:
        while terminal._read():
            pass
    assert r"\u001b[2J" in terminal.seen and not re.search("[\x1b\x07]", terminal.seen)
