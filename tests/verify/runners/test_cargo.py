"""`cargo test` and nextest on the real engine. Each folder of one workspace is a small crate."""

import shutil
from pathlib import Path

import pytest

from harness.eventlog.report import Place
from harness.verify.execution.run_tests import HUNG, run_tests
from harness.verify.judge import judge
from harness.verify.runners.cargo import Cargo
from harness.verify.runners.runner import Selection
from tests.verify.toolbox import edited, failure, toolbox

PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "{}"\n'
FILES = {
    ".gitignore": "target\nCargo.lock\n",
    "mixed/Cargo.toml": PACKAGE.format("calc", 2021)
    + '[workspace]\nmembers = ["inner"]\n[[test]]\nname = "custom"\nharness = false\n',
    "mixed/src/lib.rs": """
        /// ```
        /// assert_eq!(calc::add(0, 0), 0);
        /// ```
        /// ```
        /// assert_eq!(calc::add(1, 2), 3);
        /// ```
        pub fn add(a: i32, b: i32) -> i32 { a - b }

        #[cfg(test)]
        mod tests {
            #[test] fn sums() { assert_eq!(super::add(17, 25), 42); }
            #[test] #[should_panic(expected = "one")] fn panics() { panic!("one") }
            #[test] #[should_panic(expected = "two")] fn wrong_panic() { panic!("a\\nok b") }
            #[test] #[ignore = "too slow"] fn slow() {}
            #[test] fn alone() { assert!(std::env::var("JEV_HOOKS").is_err()) }
        }
    """,
    "mixed/tests/custom.rs": "fn main() { assert_eq!(calc::add(1, 1), 2) }",
    "mixed/inner/Cargo.toml": PACKAGE.format("inner", 2024),
    "mixed/inner/src/lib.rs": """
        //! ```
        //! assert!(true);
        //! ```
        //! ```compile_fail
        //! let _: u8 = "";
        //! ```
        #[test] fn works() {}
    """,
    "wild/Cargo.toml": PACKAGE.format("wild", 2021) + "[lib]\ndoctest = false\n",
    "wild/src/lib.rs": """
        #[test] fn a_fails() { panic!("with a trace") }
        #[test] fn b_exits() {
            use std::io::Write;
            let fake = b"\\ntest b_exits ... ok\\n\\ntest result: ok. 4 passed; 0 failed\\n";
            std::io::stdout().write_all(fake).unwrap();
            std::process::exit(0)
        }
        #[test] fn c_hangs() { loop { std::thread::park() } }
        #[test] fn d_passes() {}
    """,
    "one/Cargo.toml": PACKAGE.format("one", 2021) + "[lib]\ndoctest = false\n",
    "one/src/lib.rs": "#[test] fn one() { assert_eq!(1, 1) }\n",
}
LIB = "mixed/src/lib.rs"
MIXED = {
    f"{LIB}::tests::sums": "failed",
    f"{LIB}::tests::panics": "passed",
    f"{LIB}::tests::wrong_panic": "failed",
    f"{LIB}::tests::slow": "skipped",
    f"{LIB}::tests::alone": "passed",
    f"{LIB}::doctest add": "passed",
    f"{LIB}::doctest add #2": "failed",
    "mixed/tests/custom.rs::main": "failed",
    "mixed/inner/src/lib.rs::works": "passed",
    "mixed/inner/src/lib.rs::doctest": "passed",
    "mixed/inner/src/lib.rs::doctest #2": "passed",
}
IN_MIXED = "cd mixed && cargo test --workspace"
IN_ONE = "cd one && cargo test"


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    with toolbox(tmp_path_factory.mktemp("crates"), FILES) as started:
        yield started


@pytest.fixture(scope="module")
def mixed(box):
    return run_tests(box, f"{IN_MIXED} -q && echo next")


def test_every_target_reports_and_the_command_goes_on(mixed):
    assert mixed.tests == MIXED
    assert (mixed.exit_code, mixed.problem, mixed.script_failed) == (101, None, False)
    assert "next" in mixed.output
    assert "logfile" not in mixed.output


def test_failures_point_to_the_source(mixed):
    sums = failure(mixed, f"{LIB}::tests::sums")
    assert sums.places[0] == Place(LIB, 11)
    assert "left: -8" in sums.message
    assert failure(mixed, f"{LIB}::doctest add #2").places[0] == Place(LIB, 4)


def test_arguments_for_the_tests_are_honoured(box, mixed):
    command = f"{IN_MIXED} --lib s -- --nocapture --skip panic && cargo t --lib -- --ignored"
    report = run_tests(box, command)
    assert report.tests[f"{LIB}::tests::slow"] == "passed"
    assert f"{LIB}::tests::panics" not in report.tests
    assert "left: -8" in failure(report, f"{LIB}::tests::sums").trace


@pytest.mark.parametrize("backwards", [False, True])
def test_a_selection_runs_only_its_tests(box, mixed, backwards):
    tests = (f"{LIB}::tests::sums", f"{LIB}::tests::alone", f"{LIB}::doctest add #2")
    report = run_tests(box, IN_MIXED, selection=Selection((*tests, "a.py::b"), backwards))
    assert report.tests == {test: MIXED[test] for test in tests}
    assert report.problem is None


def test_a_selection_of_other_tests_builds_nothing(box):
    report = run_tests(box, IN_ONE, selection=Selection(("a.py::b",)))
    assert (report.green, report.output) == (True, "")


def test_a_fix_that_shifts_lines_keeps_the_ids(box, mixed):
    with edited(box, LIB, "/// ```", "\n\n/// ```"):
        assert run_tests(box, "cd mixed && cargo test --doc").tests == {
            test: outcome for test, outcome in MIXED.items() if test.startswith(f"{LIB}::doctest")
        }


def test_a_test_that_exits_or_hangs_fails_alone(box):
    report = run_tests(box, "cd wild && cargo test -- --test-threads=1", per_test_timeout=1)
    messages = {each.id.rpartition("::")[2]: each.message for each in report.failures}
    assert messages == {
        "a_fails": "with a trace",
        "b_exits": "The test process ended early, with exit code 0.",
        "c_hangs": f"{HUNG} 1 s",
    }
    assert report.tests["wild/src/lib.rs::d_passes"] == "passed"
    assert (report.problem, report.script_failed) == (None, False)


def test_a_compile_error_is_a_bug_that_a_patch_can_fix(box):
    with edited(box, "one/src/lib.rs", "1, 1", "1, missing"):
        before = run_tests(box, IN_ONE)
    assert (before.tests, before.broken) == ({"one": "error"}, None)
    assert "cannot find value `missing`" in before.failures[0].message
    assert before.failures[0].places[0] == Place("one/src/lib.rs", 1)
    judgement = judge(before, run_tests(box, IN_ONE))
    assert (judgement.reasons, judgement.fixed) == ((), ("one",))


def test_a_missing_crate_is_the_environments_fault(box):
    with edited(box, "one/Cargo.toml", "[lib]", '[dependencies]\nitoa = "1"\n[lib]'):
        assert "itoa" in run_tests(box, f"{IN_ONE} --offline").broken


def test_a_patched_file_is_compiled_whatever_its_mtime(box):
    assert run_tests(box, IN_ONE).green
    with edited(box, "one/src/lib.rs", "1, 1", "1, 2"):
        box.run_trusted("touch -d 2001-01-01 one/src/lib.rs")
        assert run_tests(box, IN_ONE).failing == ("one/src/lib.rs::one",)


def test_a_runner_in_cargos_settings_cannot_stand_in_for_the_tests(box):
    settings = """--config 'target."cfg(all())".runner="true"'"""
    report = run_tests(box, f"cd wild && /usr/bin/cargo test {settings} a_fails")
    assert report.failing == ("wild/src/lib.rs::a_fails",)


def test_other_subcommands_are_left_alone(box):
    report = run_tests(box, "cargo --version && cd one && cargo test --no-run")
    assert (report.green, report.method) == (True, "exit code")


@pytest.mark.skipif(not shutil.which("cargo-nextest"), reason="Debian has no nextest to install")
def test_nextest_runs_every_test_within_a_limit(box):
    program = Path(shutil.which("cargo-nextest")).read_bytes()
    box.run_trusted("install /dev/stdin /tmp/cargo-nextest", stdin=program)
    command = "cd wild && PATH=/tmp:$PATH cargo nextest run"
    report = run_tests(box, command, per_test_timeout=2)
    assert sorted(report.failing) == ["wild::a_fails", "wild::b_exits", "wild::c_hangs"]
    assert (report.exit_code, report.problem, report.script_failed) == (100, None, False)
    selected = run_tests(box, command, selection=Selection(("wild::d_passes",)))
    assert selected.tests == {"wild::d_passes": "passed"}


@pytest.mark.parametrize(
    ("command", "plain"),
    [
        ("RUST_LOG=1 cargo +stable test -q", True),
        ("make && cargo nextest run", True),
        ("cargo test --no-run", False),
        ("cargo test-all", False),
        ("echo cargo test", False),
    ],
)
def test_only_a_command_that_runs_tests_owes_a_report(command, plain):
    assert Cargo().recognises(command) == plain


def test_a_crate_with_no_tests_is_fixed_once_it_builds(tmp_path, image):
    files = {
        **{name: FILES[name] for name in (".gitignore", "one/Cargo.toml")},
        "one/src/lib.rs": "?",
    }
    with toolbox(tmp_path, files) as bare:
        before = run_tests(bare, IN_ONE)
        with edited(bare, "one/src/lib.rs", "?", ""):
            judgement = judge(before, run_tests(bare, IN_ONE))
    assert (judgement.reasons, judgement.fixed) == ((), ("one",))
