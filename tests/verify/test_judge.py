import pytest

from harness.eventlog.report import Failure, Report
from harness.verify.feedback import brief
from harness.verify.judge import judge

A, B = "t/test_a.py::test_a", "t/test_b.py::test_b"


def report(tests, uncollected=(), **fields):
    failing = [test for test, outcome in tests.items() if outcome in ("failed", "error")]
    failures = tuple(Failure(test, "no", collection=test in uncollected) for test in failing)
    fields = {"exit_code": int(bool(failing)), "method": "junit", "runner": "pytest", **fields}
    return Report("pytest", tests=tests, failures=failures, **fields)


BEFORE = report({A: "failed", B: "passed"})


@pytest.mark.parametrize("test", [A, B])
@pytest.mark.parametrize("outcome", ["failed", "error", "skipped", "xfail", None])
def test_anything_but_a_pass_is_refused_and_named(test, outcome):
    tests = {A: "passed", B: "passed", test: outcome}
    verdict = judge(BEFORE, report({name: now for name, now in tests.items() if now}))
    assert not verdict.passed
    assert [test in reason for reason in verdict.reasons] == [True]


@pytest.mark.parametrize(
    "fields",
    [{"timed_out": True}, {"problem": "short"}, {"broken": "no runner"}, {"exit_code": 2}],
)
def test_passing_tests_do_not_excuse_a_bad_run(fields):
    assert judge(BEFORE, report({A: "passed", B: "passed"})).fixed == (A,)
    assert not judge(BEFORE, report({A: "passed", B: "passed"}, **fields)).passed


def test_a_report_may_not_give_way_to_an_exit_code():
    assert not judge(report({A: "skipped"}), Report("make test", 0)).passed
    assert judge(Report("make test", 2), Report("make test", 0)).passed


def test_a_new_test_must_not_fail():
    assert not judge(BEFORE, report({A: "passed", B: "passed", "new": "failed"})).passed


def test_in_an_edited_file_a_test_that_passed_may_vanish_and_one_that_failed_may_not():
    edited = ["t/test_a.py", "t/test_b.py"]
    removal = judge(BEFORE, report({A: "passed"}), edited_tests=edited)
    assert (removal.passed, removal.removed) == (True, (B,))
    assert not judge(BEFORE, report({A: "passed"}), edited_tests=edited[:1]).passed
    for tests in ({A: "failed"}, {A: "skipped"}, {}):
        assert not judge(BEFORE, report({B: "passed", **tests}), edited_tests=edited).passed


def test_an_excused_test_may_fail_is_never_fixed_and_may_not_vanish():
    assert judge(BEFORE, BEFORE, excused=[A]).passed
    assert judge(BEFORE, report({A: "passed", B: "passed"}), excused=[A]).fixed == ()
    assert not judge(BEFORE, report({B: "passed"}), excused=[A]).passed


def test_an_excused_failure_does_not_hide_that_the_rest_of_the_command_failed():
    after = report({A: "failed", B: "passed"}, script_failed=True)
    assert judge(BEFORE, after, excused=[A]).reasons == ("The test command exited with 1.",)


def test_an_old_failure_may_come_to_light_when_its_file_loads_again():
    before = report({"t": "error"}, uncollected=["t"])
    assert judge(before, BEFORE, excused=[A]).fixed == ("t",)


def test_a_complaint_is_fixed_when_its_linter_runs_and_no_longer_makes_it():
    complaint = "ruff::a.py::F401 `os` imported but unused"
    before = report({complaint: "failed", B: "passed"}, checks=("ruff",))
    assert judge(before, report({B: "passed"}, checks=("ruff",))).fixed == (complaint,)
    assert not judge(before, report({B: "passed"})).passed
    assert not judge(report({B: "passed"}, checks=("ruff",)), report({B: "passed"})).passed


@pytest.mark.parametrize("scope", ["t/test_a.py", "t", "."])
def test_a_collection_error_is_fixed_only_when_its_tests_pass(scope):
    before = report({scope: "error", B: "passed"}, uncollected=[scope])
    assert judge(before, report({A: "passed", B: "passed"})).fixed == (scope,)
    for tests in ({}, {A: "failed"}, {A: "skipped"}, {scope: "skipped"}):
        assert not judge(before, report({B: "passed", **tests})).passed


def test_a_newly_collected_test_may_be_skipped_unless_by_the_patch():
    before = report({"t/test_a.py": "error"}, uncollected=["t/test_a.py"])
    tests = {A: "passed", f"{A}2": "skipped"}
    assert judge(before, report(tests)).passed
    assert not judge(before, report(tests, dodged=(f"{A}2",))).passed


def test_ids_that_differ_between_runs_are_matched_within_their_function():
    before = report({f"{A}[0x1]": "failed", f"{A}[0x2]": "passed"})
    assert judge(before, report({f"{A}[0x8]": "passed", f"{A}[0x9]": "passed"})).passed
    assert not judge(before, report({f"{A}[0x8]": "skipped", f"{A}[0x9]": "passed"})).passed
    assert not judge(before, report({f"{A}[0x8]": "passed", f"{B}[0x9]": "passed"})).passed


def test_a_name_that_holds_a_changing_value_is_still_the_same_test():
    before = report({"a.js::opens port 4711": "failed", "a.rs::case_1": "passed"})
    assert judge(before, report({"a.js::opens port 80": "passed", "a.rs::case_1": "passed"})).passed
    assert not judge(
        before, report({"a.js::opens port 80": "passed", "a.rs::case_2": "passed"})
    ).passed


def test_tests_that_the_baseline_never_reached_must_still_exist():
    before = report({A: "passed", B: "unrun"}, problem="short")
    assert judge(before, report({A: "passed", B: "skipped"})).passed
    assert not judge(before, report({A: "passed"})).passed


def test_without_a_baseline_some_test_must_pass_and_none_fail():
    assert judge(None, report({A: "passed", B: "skipped"})).passed
    assert not judge(None, report({B: "skipped"})).passed
    assert not judge(None, BEFORE).passed


@pytest.mark.parametrize("limit", [0, 50, 700, 6000])
def test_a_brief_keeps_to_its_limit(limit):
    failures = tuple(Failure(f"{A}[{n}]", "no", "x" * 3000) for n in range(500))
    assert len(brief(Report("pytest", 1, failures=failures), limit)) <= limit
    assert len(brief(Report("make", 1, output="x" * 9000), limit)) <= limit


def test_a_brief_traces_different_tests_before_more_cases_of_one():
    failures = (*(Failure(f"{A}[{n}]", "no", "one") for n in range(9)), Failure(B, "no", "other"))
    assert f"{B}\nother" in brief(Report("pytest", 1, failures=failures), 6000)


def test_a_traceback_is_shown_without_the_runners_own_frames():
    own = "tests/test_a.py:3: in test_a\n    add()\nE   KeyError: 1"
    runner = "/opt/venv/site-packages/pluggy/_hooks.py:433: in __call__\n    return call()\n"
    report = Report("pytest", 1, failures=(Failure("test_a", "KeyError: 1", runner + own),))
    assert brief(report).endswith(f"FAILED test_a\n{own}")


def test_in_little_room_a_traceback_comes_before_the_names_of_further_cases():
    failures = tuple(Failure(f"{A}[{'x' * 40}{n}]", "no", "frame\n" * 150) for n in range(30))
    shown = brief(Report("pytest", 1, failures=failures), 1400)
    assert (shown.count("frame"), shown.count("FAILED")) == (150, 3)
    assert shown.endswith("... and 27 more")
