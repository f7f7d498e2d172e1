import pytest

from harness.agent.prompt.briefing import suspects
from harness.eventlog.report import Failure, Place, Report

SOURCES = {
    "pkg/__init__.py": b"def escape(text): ...",
    "pkg/_native.py": b"",
    "pkg/lists.py": b"",
    "pkg/parser/__init__.py": b"",
    "pkg/errors.py": b"",
}


def failure(test, *entered, trace=""):
    return Failure(test, "", trace, tuple(map(Place, (*entered, test.partition("::")[0]))))


@pytest.mark.parametrize(
    ("failures", "likeliest"),
    [
        ([failure("tests/test_lists.py::a", "pkg/errors.py")], "pkg/errors.py"),
        ([failure("tests/test_lists.py::a")], "pkg/lists.py"),
        ([failure("tests/test_parser.py::a")], "pkg/parser/__init__.py"),
        ([failure("tests/test_x.py::a", trace="assert escape('<')")], "pkg/__init__.py"),
        ([failure("tests/test_x.py::a[pkg._native-1]", trace="escape(1)")], "pkg/_native.py"),
        (
            [failure("tests/test_x.py::a", "pkg/errors.py")]
            + [failure("tests/test_lists.py::b")] * 5,
            "pkg/lists.py",
        ),
    ],
    ids=["traceback", "namesake", "package", "definition", "parameter", "most failures"],
)
def test_the_failures_point_to_a_file(failures, likeliest):
    report = Report("pytest", 1, failures=tuple(failures))
    assert suspects(report, list(SOURCES), SOURCES.get)[0] == likeliest


def test_with_no_clue_only_a_small_project_is_shown():
    report = Report("cargo test", 101, output="assertion failed")
    assert suspects(report, ["src/lib.rs"], SOURCES.get) == ["src/lib.rs"]
    assert suspects(report, [f"src/{n}.rs" for n in range(50)], SOURCES.get) == []
