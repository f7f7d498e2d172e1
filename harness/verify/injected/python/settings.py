"""The settings for one run of the tests. The host appends the real values to this file."""

from __future__ import annotations

WORKSPACE = "/workspace/"
FOLDER = __file__.rsplit("/", 2)[0]

CANARY = ""
SECONDS = 60.0  # for one test
FATAL: dict[str, str] = {}  # tests to fail unrun, with the message
MOVED: list[str] = []  # Python files that the patch added or deleted
EXAMPLES: dict[str, list[str]] = {}  # the baseline's doctest examples in each changed file
SELECTED: set[str] | None = None
BACKWARDS = False
TWICE = False
DISGUISED = False
