"""Builds a manylinux wheel in dist/, with the system's libraries in it and their notices.

`./dev wheel` installs what this needs. cmake/wheel.cmake says what the wheel holds before that.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Packages whose headers are compiled in, so that no library stands for them.
HEADER_PACKAGES = ["librandom123-dev"]

INTRODUCTION = """\
This wheel carries code from these packages of {system}, each under the notice that has
its name in this folder. common-licenses/ has the texts that the notices refer to. `apt-get source
NAME=VERSION` gets a source package. The libraries are in tensordb.libs/, where another build of one
may take its place. Only their names and search paths were changed, but for ICU's data, which is
left out.

"""


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{command[0]} failed")
    return done.stdout


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def build(scratch: Path) -> Path:
    settings = f"--config-settings=build-dir={ROOT / 'build-wheel'}"
    run("pip", "wheel", "--no-deps", "--no-build-isolation", settings, "-w", scratch / "bare", ROOT)
    return only(scratch / "bare", "*.whl")


def add_libraries(wheel: Path, scratch: Path) -> Path:
    """Returns the unpacked wheel. The libraries get names that no other copy in a process has."""
    run("auditwheel", "repair", "--zip-compression-level=0", "-w", scratch / "whole", wheel)
    run("wheel", "unpack", "--dest", scratch / "tree", only(scratch / "whole", "*.whl"))
    return only(scratch / "tree", "*")


def empty_icu_data(libraries: Path, scratch: Path) -> None:
    """Its 31 MB come with libnetcdf's XML parser, which only talks to OPeNDAP servers."""
    for library in libraries.glob("libicudata-*"):
        version = library.name.split(".")[2]
        source = scratch / "icu.c"
        source.write_text(f"_Alignas(16) const char icudt{version}_dat[64] = {{0}};\n")
        run("cc", "-shared", "-fPIC", "-s", f"-Wl,-soname,{library.name}", "-o", library, source)


def owners(libraries: Path) -> set[str]:
    """The packages that the libraries came from. A library of none is an error."""
    names = [re.sub(r"-[0-9a-f]{8}\.", ".", file.name, count=1) for file in libraries.iterdir()]
    found = run("dpkg-query", "--search", *(f"*/lib/*/{name}" for name in names))
    return {line.split(": ")[0] for line in found.splitlines()}


def notices(packages: set[str]) -> dict[str, bytes]:
    columns = "--showformat=${Package} ${source:Package}=${source:Version}\n"
    rows = [line.split() for line in run("dpkg-query", "--show", columns, *packages).splitlines()]
    files = {name: Path("/usr/share/doc", name, "copyright").read_bytes() for name, _ in rows}
    cited = b"".join(files.values())
    for text in Path("/usr/share/common-licenses").iterdir():
        if re.search(rf"common-licenses/{re.escape(text.name)}(?![\w-])".encode(), cited):
            files[f"common-licenses/{text.name}"] = text.read_bytes()
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    table = "".join(f"{name:24} from {source}\n" for name, source in rows)
    return {"README": (INTRODUCTION.format(system=system) + table).encode(), **files}


def add_notices(about: Path, files: dict[str, bytes]) -> None:
    for name, text in files.items():
        file = about / "licenses/carried" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)
    ours = b"License-File: LICENSE\n"
    theirs = "".join(f"License-File: carried/{name}\n" for name in files).encode()
    metadata = about / "METADATA"
    metadata.write_bytes(metadata.read_bytes().replace(ours, ours + theirs, 1))


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tree = add_libraries(build(scratch), scratch)
        libraries = tree / "tensordb.libs"
        empty_icu_data(libraries, scratch)
        add_notices(only(tree, "*.dist-info"), notices({*owners(libraries), *HEADER_PACKAGES}))
        run("wheel", "pack", "--dest-dir", scratch, tree)
        (ROOT / "dist").mkdir(exist_ok=True)
        built = only(scratch, "*.whl")
        wheel = Path(shutil.move(built, ROOT / "dist" / built.name))
    print(f"{wheel.relative_to(ROOT)}: {wheel.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
