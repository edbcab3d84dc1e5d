"""The functions that the library says it has."""

import tempfile
from pathlib import Path

from harness import tool


def signatures():
    with tempfile.TemporaryDirectory() as folder:
        listed = tool("shell", Path(folder, "x.tdb"), input="help functions\n").stdout
    return [line.strip() for line in listed.splitlines()]
