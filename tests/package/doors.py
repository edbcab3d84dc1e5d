"""Importing and exporting through the tool or through Python, behind one interface."""

import os
import subprocess
from pathlib import Path

import numpy as np
import tensordb

TOOL = Path(tensordb.__file__).parents[2] / "tensordb"


def environment():
    """The tool links the sanitizers itself."""
    return {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}


class Refused(Exception):
    pass


class Python:
    def __init__(self, db):
        self.db = db

    def load(self, path, *, append=False, replace=False, update=False, **options):
        """Returns what was said to be left out."""
        notes = []
        mode = "append" if append else "replace" if replace else "update" if update else "refuse"
        try:
            self.db.import_file(path, if_exists=mode, on_skipped=notes.append, **options)
        except tensordb.Error as error:
            raise Refused(error) from None
        return "\n".join(notes)

    def save(self, path, *names):
        groups = [name for name in names if name.endswith("/")]
        names = [n for n in self.db if n in names or n.startswith(tuple(groups)) or not names]
        try:
            self.db.export(path, names)
        except tensordb.Error as error:
            raise Refused(error) from None
        return path

    def save_query(self, path, text):
        self.db.export(path, self.db.query(text))
        return path


class Tool(Python):
    def run(self, command, *args):
        line = [TOOL, command, self.db.path, *args]
        done = subprocess.run(line, capture_output=True, text=True, env=environment(), check=False)
        assert done.returncode in (0, 1), done.stderr
        if done.returncode:
            raise Refused(done.stderr)
        return done.stderr

    def load(self, path, **options):
        args = []
        for key, value in options.items():
            flag = "--as" if key == "name" else f"--{key}"
            for one in value if isinstance(value, list) else [value]:
                args += [flag] if one is True else [flag, str(one)]
        return self.run("import", path, *args)

    def save(self, path, *names):
        self.run("export", path, *names)
        return path

    def save_query(self, path, text):
        self.run("query", text, "-o", path)
        return path


def listed(x):
    return np.asarray(x).tolist()
