"""What a write adds to the file, as the independent reader of the format sees it."""

import contextlib
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))

import format_reader


def blocks(path):
    """Each record of any version that is a payload, a page of words or a bucket of their index."""
    return {
        key: value
        for key, value in format_reader.entries(path).items()
        if key[:1] == b"R" and any(key[1:9]) and key[9:10] in b"PWX" and value
    }


@contextlib.contextmanager
def adding(db):
    """Takes a snapshot, and then counts the new records by their kind."""
    db.snapshot(f"before-{len(db.snapshots())}")
    before, added = blocks(db.path), Counter()
    yield added
    added.update(chr(key[9]) for key in blocks(db.path).keys() - before.keys())
    db.verify()


def filtered_chunks(path, name):
    return format_reader.Reader(path).filters(name)
