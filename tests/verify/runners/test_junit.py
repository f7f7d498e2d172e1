import pytest

from harness.eventlog.report import Report
from harness.verify.execution.build_report import combine
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.junit import parse
from harness.verify.runners.pytest import is_pytest
from harness.verify.runners.runner import Results

CASE = '<testcase classname="c" name="é"><failure message="m">\x1b[31mtrace</failure></testcase>'


def test_a_report_with_a_bom_a_declaration_and_control_characters_is_read():
    results = parse(f'\ufeff<?xml version="1.0"?>\r\n<testsuite>{CASE}</testsuite>'.encode())
    assert [(case.id, case.outcome) for case in results.cases] == [("c::é", "failed")]
    assert results.complete


@pytest.mark.parametrize(
    "xml",
    [f"<testsuite>{CASE}<testca", f'<testsuite tests="2">{CASE}</testsuite>', CASE + "<a>" * 10**5],
    ids=["cut off", "fewer cases than it counts", "nested too deep"],
)
def test_a_short_report_keeps_its_cases_and_is_incomplete(xml):
    results = parse(xml.encode())
    assert (len(results.cases), results.complete) == (1, False)


def test_a_report_that_the_suites_time_limit_cut_short_says_so():
    run = Report("pytest", 137, timed_out=True)
    report = combine(run, {"pytest": Results(problem="It is cut short.")}, (), Tree(()))
    assert "--suite-timeout" in report.problem


@pytest.mark.parametrize("entity", ['"boom"', 'SYSTEM "file:///nonexistent"'])
def test_entities_are_never_expanded(entity):
    results = parse(f'<!DOCTYPE a [<!ENTITY e {entity}>]><testcase name="&e;"/>'.encode())
    assert (results.cases, results.complete) == ([], False)


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "python3.11 -W error -m pytest -q tests",
        "cd x && A=1 B='2 3' .venv/bin/pytest",
        "uv run --frozen pytest",
        "coverage run -m pytest",
    ],
)
def test_pytest_is_recognised(command):
    assert is_pytest(command)


@pytest.mark.parametrize("command", ["cat pytest.ini", "grep -q pytest x", "pytest-watch", "make"])
def test_a_mention_of_pytest_is_not_pytest(command):
    assert not is_pytest(command)
