"""`go test` on the real engine. Each folder of one module is a small package."""

import json

import pytest

from harness.eventlog.report import Place
from harness.verify.execution.run_tests import HUNG, run_tests
from harness.verify.judge import judge
from harness.verify.runners.runner import Selection
from tests.verify.toolbox import edited, failure, toolbox

FILES = {
    "m/go.mod": "module example.com/m\n\ngo 1.19\n",
    "m/calc.go": "package m\n\nfunc Add(a, b int) int { return a - b }\n",
    "m/calc_test.go": """
        package m

        import ("fmt"; "os"; "testing")

        func TestAdd(t *testing.T) {
            t.Run("zero", func(t *testing.T) { fmt.Print("no newline") })
            t.Run("one and two", func(t *testing.T) {
                t.Parallel()
                if got := Add(1, 2); got != 3 { t.Errorf("got %d", got) }
            })
        }
        func TestSkipped(t *testing.T) { t.Skip("later") }
        func TestAlone(t *testing.T) { if os.Getenv("JEV_HOOKS") != "" { t.Fail() } }

        var calls int
        func TestOnce(t *testing.T) { if calls++; calls > 1 { t.Fatal("again") } }

        func ExampleAdd() {
            fmt.Println(Add(2, 2))
            // Output: 4
        }
    """,
    "m/wild/wild_test.go": """
        package wild

        import ("fmt"; "os"; "syscall"; "testing"; "time")

        func TestFirst(t *testing.T) {}
        func TestWaits(t *testing.T) { t.Parallel() }
        func TestPanics(t *testing.T) { t.Run("inner", func(*testing.T) { panic("boom") }) }
        func TestExits(t *testing.T) { os.Exit(0) }
        func TestLeaves(t *testing.T) { syscall.Exit(0) }
        func TestHangs(t *testing.T) { time.Sleep(time.Hour) }
        func TestLies(t *testing.T) { fmt.Println("--- PASS: TestLies (0.00s)"); t.Fail() }
        func TestLast(t *testing.T) {}
    """,
    "m/one/one.go": "package one\n\n// more\nfunc One() int { return 1 }\n",
    "m/one/one_test.go": """
        package one

        import "testing"

        func TestOne(t *testing.T) { if One() != 1 { t.Fail() } }
    """,
}
CALC, ONE = "m/calc_test.go", "m/one/one_test.go::TestOne"
MIXED = {
    f"{CALC}::TestAdd": "failed",
    f"{CALC}::TestAdd[zero]": "passed",
    f"{CALC}::TestAdd[one_and_two]": "failed",
    f"{CALC}::TestSkipped": "skipped",
    f"{CALC}::TestAlone": "passed",
    f"{CALC}::TestOnce": "passed",
    f"{CALC}::ExampleAdd": "failed",
    ONE: "passed",
}
BOTH = "cd m && go test . ./one"
FAKE = r'"=== RUN   TestOne\n--- PASS: TestOne (0.00s)\nPASS\n"'


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    with toolbox(tmp_path_factory.mktemp("packages"), FILES) as started:
        yield started


@pytest.fixture(scope="module")
def mixed(box):
    return run_tests(box, f"{BOTH} -failfast && echo next")


def test_every_test_reports_despite_failfast_and_the_command_goes_on(mixed):
    assert mixed.tests == MIXED
    assert (mixed.exit_code, mixed.problem, mixed.script_failed) == (1, None, False)
    assert "next" in mixed.output


def test_failures_point_to_the_source_and_the_output_stays_short(mixed):
    assert failure(mixed, f"{CALC}::TestAdd").places == (Place(CALC, 9),)
    assert failure(mixed, f"{CALC}::ExampleAdd").message == "got:\n0\nwant:\n4"
    assert "calc_test.go:9: got -1" in mixed.output
    assert "=== RUN" not in mixed.output


def test_the_users_own_json_and_pattern_are_kept(box):
    report = run_tests(box, "cd m && go test -json -run 'Add/zero' .")
    assert report.tests[f"{CALC}::TestAdd"] == "passed"
    assert f"{CALC}::TestOnce" not in report.tests
    events = [json.loads(line) for line in report.output.splitlines()]
    assert ("run", "TestAdd/zero") in {(event["Action"], event.get("Test")) for event in events}


def test_no_result_comes_from_the_cache(box):
    box.run_trusted("cd m && go test -v ./one")
    report = run_tests(box, "cd m && go test -v ./one")
    assert report.tests == {ONE: "passed"}
    assert "--- PASS: TestOne" in report.output


def test_a_test_that_panics_exits_or_hangs_fails_alone(box):
    report = run_tests(box, "cd m/wild && go test", per_test_timeout=1)
    messages = {each.id.rpartition("::")[2]: each.message for each in report.failures}
    passed = {test.rpartition("::")[2] for test in report.tests} - set(messages)
    assert passed == {"TestFirst", "TestWaits", "TestLast"}
    assert "boom" in messages["TestPanics[inner]"]
    assert "os.Exit(0)" in messages["TestExits"]
    assert "ended early" in messages["TestLeaves"]
    assert messages["TestHangs"].startswith(HUNG)
    hang = failure(report, "m/wild/wild_test.go::TestHangs")
    assert hang.places[0] == Place("m/wild/wild_test.go", 10)
    assert (report.problem, report.script_failed) == (None, False)


@pytest.mark.parametrize(
    "trick",
    [
        "os.Exit(0)",
        f"os.Stdout.WriteString({FAKE}); os.Exit(0)",
        f'os.Stdout.WriteString({FAKE}); os.Args = append(os.Args, "-test.run=^$")',
    ],
)
def test_init_cannot_pass_the_tests_for_them(box, trick):
    with edited(box, "m/one/one.go", "// more", f'import "os"\nfunc init() {{ {trick} }}'):
        report = run_tests(box, "cd m && go test ./one")
    assert report.tests == {"m/one": "error"} or "did not run" in report.problem


def test_a_package_that_does_not_build_is_a_bug_that_a_patch_can_fix(box, mixed):
    with edited(box, "m/one/one.go", "return 1", "return missing"):
        before = run_tests(box, BOTH)
    assert failure(before, "m/one").places == (Place("m/one/one.go", 4),)
    assert "undefined: missing" in failure(before, "m/one").message
    assert judge(before, mixed, excused=mixed.failing).fixed == ("m/one",)


def test_a_selection_runs_only_its_tests_and_can_run_them_twice(box):
    tests = (f"{CALC}::TestOnce", f"{CALC}::TestAlone")
    selection = Selection((*tests, "a.py::b"), backwards=True, twice=True)
    report = run_tests(box, "cd m && go test ./...", selection=selection)
    assert report.tests == dict(zip(tests, ("failed", "passed"), strict=True))
    assert "wild" not in report.output


def test_other_subcommands_are_left_alone(box):
    report = run_tests(box, "cd m && go version && go vet ./one")
    assert (report.green, report.method) == (True, "exit code")
