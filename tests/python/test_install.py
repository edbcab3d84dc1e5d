"""The library as other projects get it: installed, as a Debian package, or fetched by CMake."""

import os
import re
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT

pytestmark = pytest.mark.plain_only

# Both C and C++.
PROGRAM = r"""
#include <stdio.h>
#include <tensordb.h>

int main(void)
{
    static tdb_options options;
    tdb_db *db;
    tdb_txn *txn;
    double total;
    options.create = true;
    if (tdb_open("x.tdb", &options, &db) || tdb_begin(db, TDB_WRITE, &txn) ||
        tdb_exec(txn, "a = arange(10.0)") ||
        tdb_read(tdb_query(txn, "sum(a)"), &total, sizeof total) || tdb_commit(txn))
        return puts(tdb_errmsg());
    tdb_close(db);
    printf("%g", total);
    return 0;
}
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["main.c", "main.cpp"]:
        (tmp_path / name).write_text(PROGRAM)
    return tmp_path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed copy that has since been moved."""
    first = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(f"{first}-moved")


def build_project(folder, lines, *options):
    heading = ["cmake_minimum_required(VERSION 3.18)", "project(user C CXX)"]
    (folder / "CMakeLists.txt").write_text("\n".join(heading + lines))
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", *options)
    run("cmake", "--build", "build", "--parallel", "2")


def test_the_tool_comes_with_its_manual_and_completion(prefix):
    assert run(prefix / "bin/tensordb", "--version").startswith("tensordb ")
    assert (prefix / "share/man/man1/tensordb.1").read_text().startswith(".TH TENSORDB 1")
    assert "complete" in (prefix / "share/bash-completion/completions/tensordb").read_text()


@pytest.mark.parametrize(
    "compiler", [["cc", "-std=c99", "main.c"], ["c++", "-std=c++11", "main.cpp"]]
)
def test_pkg_config(prefix, monkeypatch, compiler):
    description = next(prefix.rglob("tensordb.pc"))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(description.parent))
    strict = [*compiler, "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run(*strict, *run("pkg-config", "--cflags", "--libs", "tensordb").split())
    assert run("./a.out", env={**os.environ, "LD_LIBRARY_PATH": description.parents[1]}) == "45"
    flags = run("pkg-config", "--cflags", "--libs", "--static", "tensordb")
    run(*strict, *flags.replace("-ltensordb", "-l:libtensordb.a").split())
    assert run("./a.out") == "45"


def test_find_package(prefix, folder):
    lines = [
        "find_package(tensordb 0.1 REQUIRED)",
        "add_executable(c main.c)",
        "add_executable(cpp main.cpp)",
        "target_link_libraries(c tensordb::shared)",
        "target_link_libraries(cpp tensordb::static)",
    ]
    build_project(folder, lines, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run("build/c") == run("build/cpp") == "45"


def test_the_library_exports_the_header_and_nothing_else(prefix):
    def symbols(name, *options):
        listing = run("nm", "--defined-only", *options, next(prefix.rglob(name)))
        return set(re.findall(r"^\w+ \w (\S+)$", listing, re.M))

    header = (prefix / "include/tensordb.h").read_text()
    declared = set(re.findall(r"^TDB_API [^;]*?\b(tdb_\w+)\(", header, re.M))
    assert len(declared) == header.count("\nTDB_API ")
    first, *later = re.findall(
        r"^(TENSORDB_[\d.]+) \{(.*?)\}", (ROOT / "cmake/symbols.map").read_text(), re.M | re.S
    )
    added = {name: version for version, names in later for name in re.findall(r"tdb_\w+", names)}
    assert symbols("libtensordb.so", "--dynamic") == {
        first[0],
        *added.values(),
        *(f"{f}@@{added.get(f, first[0])}" for f in declared),
    }
    # A static link brings in the inner names too, which must not clash with a program's.
    assert {name for name in symbols("libtensordb.a", "-g") if not name.startswith("tdb_")} == set()


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_debian_package(folder):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("*.deb")
    needs = run("dpkg-deb", "--field", package, "Depends")
    for library in ["lmdb", "edit", "openblas", "zip", "netcdf", "hdf5"]:
        assert f"lib{library}" in needs
    assert "-dev" not in needs
    run("dpkg-deb", "--extract", package, "root")
    run("root/usr/bin/tensordb", "exec", "x.tdb", "assert sum(arange(10)) == 45")


def test_fetch_content(folder):
    origin = folder / "origin"
    for part in ["cmake", "include", "src", "tools"]:
        shutil.copytree(ROOT / part, origin / part)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = [
        "git",
        "-C",
        origin,
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in [["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]]:
        run(*git, *command)
    lines = [
        "include(FetchContent)",
        f"FetchContent_Declare(tensordb GIT_REPOSITORY {origin.as_uri()} GIT_TAG main)",
        "FetchContent_MakeAvailable(tensordb)",
        "add_executable(c main.c)",
        "target_link_libraries(c tensordb::static)",
    ]
    build_project(folder, lines)  # with no build type, so unoptimised and quick
    assert run("build/c") == "45"
    run("cmake", "--install", "build", "--prefix", "installed")
    assert not (folder / "installed").exists()
    assert not (folder / "build/CPackConfig.cmake").exists()
