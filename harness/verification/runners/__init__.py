"""One file for each test runner or linter, behind the seam in `runner.py`."""

from harness.verification.runners.cargo import Cargo
from harness.verification.runners.go import Go
from harness.verification.runners.junit import JUnit
from harness.verification.runners.linters import Linters
from harness.verification.runners.node import Node, OnNode
from harness.verification.runners.pytest import Pytest
from harness.verification.runners.runner import Runner
from harness.verification.runners.unittest import StandardLibrary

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
