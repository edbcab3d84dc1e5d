"""The shell, reading a script from a pipe."""

import numpy as np
import pytest
from harness import tool
from test_terminal import Terminal


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tool("exec", "x.tdb", "a = arange(4.0)")


def shell(*lines, status=0):
    return tool("shell", "x.tdb", input="\n".join(lines), status=status)


def stored(text):
    return tool("query", "x.tdb", text).stdout.strip()


def test_each_line_is_a_transaction():
    done = shell("b = a * 2; sum(b)", "# note", "", "b.shape", "b += 1; b += missing", status=1)
    assert done.stdout == "12.0\n(4,)\n"
    assert stored("b") == "[0. 2. 4. 6.]"


def test_begin_commit_and_rollback():
    done = shell("begin", "a += 1", "a[0]", "rollback", "a[0]", "BEGIN; a += 2; commit;", "a[0]")
    assert (done.stdout, done.stderr) == ("1.0\n0.0\n2.0\n", "")


@pytest.mark.parametrize(
    "typo",
    [
        "sum(c)",
        "b +",
        "b[9] = 1",
        "b += ones(3)",
        "'open",
        "comit",
        "begin",
        "ls --no",
        "plot b[0]",
        "import a.npy",
        "snapshot s",
        "commit now",
        "uint8(b) + 300",
    ],
)
def test_a_typo_never_costs_the_transaction_at_a_terminal(typo):
    with Terminal("shell", "x.tdb") as terminal:
        terminal.answer("tensordb> ", "begin; b = a + 1\r")
        terminal.answer("tensordb*> ", f"{typo}\r")
        terminal.expect("31mtensordb:")  # in red
        terminal.answer("tensordb*> ", "commit; quit\r")
        assert terminal.finish() == 0
    assert stored("b") == "[1. 2. 3. 4.]"


@pytest.mark.parametrize("typo", ["b = a + c", "b = sum(a", "b = 1\0 + 1", "export no/b.npy a"])
@pytest.mark.parametrize("before", [[], ["begin", "a += 1"]])
def test_a_script_stops_at_its_first_mistake(typo, before):
    done = shell(*before, typo, "commit", "del a", status=1)
    assert done.stderr.count("tensordb: ") == 2
    assert stored("a") == "[0. 1. 2. 3.]"


@pytest.mark.parametrize("rest", [[], ["quit", "commit"], ["assert a[0] == 0", "a += 1", "commit"]])
def test_a_script_that_stops_short_of_commit_changes_nothing(rest):
    assert "rolled back" in shell("begin", "a += 1", *rest, status=1).stderr
    assert stored("a") == "[0. 1. 2. 3.]"


@pytest.mark.parametrize("before, after", [([], []), (["begin"], ["commit"])])
def test_let_names_keep_their_values_across_lines(before, after):
    lines = ["let old = a", "let m = mean(a); let n = a.size", "a -= m", "(m, n)", "a = old * 2"]
    assert shell(*before, *lines, *after).stdout == "(1.5, 4)\n"
    assert stored("a") == "[0. 2. 4. 6.]"


def test_let_names_reach_commands_and_end_with_their_transaction():
    done = shell(
        "let m = a * 2", "explain sum(m)", "plot m --size 4x4", "begin; rollback", "m", status=1
    )
    assert "multiply" in done.stdout
    assert "values from 0 to 6" in done.stdout
    assert "no tensor 'm'" in done.stderr


def test_statements_continue_over_lines():
    done = shell("b = array([[1, 2],  # ; (", "", "  [3, 4]])", "sum(b) + \\", "1", "'(;' ")
    assert done.stdout == "11\n(;\n"


def test_tensors_may_have_the_names_of_commands():
    done = shell("info = a", "info += 1", "info[0]", "info.shape", "begin = 5", "`begin`")
    assert done.stdout == "1.0\n(4,)\n5\n"


def test_commands_see_the_open_transaction():
    done = shell(
        "begin", "b = a + 1", "ls b", "export 'my b.npy' b", "rollback", "import 'my b.npy' --as c"
    )
    assert done.stdout.startswith("b  (4,)")
    np.testing.assert_array_equal(np.load("my b.npy"), [1, 2, 3, 4])
    assert stored("c") == "[1. 2. 3. 4.]"


def test_writing_calls_run_once_and_not_in_a_reader():
    assert shell("1; append(a, 4); np.add.at(a, [0, 0], 1); a").stdout == "1\n[2. 1. 2. 3. 4.]\n"
    assert "begin read cannot write" in shell("begin read", "del a", status=1).stderr


def test_let_names_leave_each_line_a_transaction_of_its_own():
    shell("let old = a", "a += 1", "a[0] = 9; assert False", "a[1] = 9", status=1)
    assert stored("a") == "[1. 2. 3. 4.]"


def test_let_names_outlast_an_import_and_the_writes_of_their_own_line():
    np.save("a.npy", np.ones(2))
    done = shell(
        "let doubled = a * 2; let late = 0",
        "let first = a[1]; a += 5; let late = a[1]",
        "import a.npy --replace",
        "(sum(doubled), first, sum(a))",
        "late",
        status=1,
    )
    assert done.stdout == "(12.0, 1.0, 2.0)\n"
    assert "'late' was named after a write" in done.stderr


def test_a_script_as_windows_saves_it():
    tool("shell", "x.tdb", input=b"\xef\xbb\xbfbegin\r\na += \\\r\n1\r\n\r\nrollback\r\n")
    assert stored("a") == "[0. 1. 2. 3.]"


@pytest.mark.parametrize(
    "line, advice",
    [
        ("comit", "did you mean commit?"),
        ("plto a", "did you mean plot?"),
        ("tensordb ls x.tdb", "outside the shell"),
    ],
)
def test_a_slip_for_a_command_gets_advice(line, advice):
    assert advice in shell(line, status=1).stderr
