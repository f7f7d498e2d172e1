"""One image with Rust, Go, Node and the linters, so that their tests wait for one set-up."""

from contextlib import contextmanager
from textwrap import dedent

from sandbox import Sandbox
from tests.rig import write

SETUP = [
    "apt-get update -qq && apt-get install -qq --no-install-recommends "
    "cargo-web rust-web-clippy gcc libc6-dev golang-go eslint node-typescript jest mocha",
    "pip install -q --no-compile -r linters.txt",
]
# Workspaces share an image only if its set-up reads a file, and theirs are the same.
SHARED = {"linters.txt": "ruff\nmypy\nflake8\npyright\n"}


@contextmanager
def toolbox(folder, files):
    write(folder, SHARED | {name: dedent(text).lstrip("\n") for name, text in files.items()})
    with Sandbox(folder, setup=SETUP) as box:
        yield box


@contextmanager
def edited(box, path, old, new):
    snapshot, text = box.snapshot, box.baseline.read(path).decode()
    assert old in text
    box.write_file(path, text.replace(old, new, 1).encode(), expected=box.sha256(path))
    try:
        yield
    finally:
        box.restore(snapshot)


def failure(report, test):
    return next(each for each in report.failures if each.id == test)
