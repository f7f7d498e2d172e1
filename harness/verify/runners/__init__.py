"""One file for each test runner or linter. Each implements the protocol in `runner.py`."""

from harness.verify.runners.cargo import Cargo
from harness.verify.runners.go import Go
from harness.verify.runners.junit import JUnit
from harness.verify.runners.linters import Linters
from harness.verify.runners.node import Node, OnNode
from harness.verify.runners.pytest import Pytest
from harness.verify.runners.runner import Runner
from harness.verify.runners.unittest import StandardLibrary

RUNNERS: tuple[Runner, ...] = (
    Pytest(),
    StandardLibrary("unittest"),
    StandardLibrary("doctest"),
    Node(),
    OnNode("jest"),
    OnNode("mocha"),
    OnNode("vitest"),
    Cargo(),
    Go(),
    Linters(),
    JUnit(),
)
