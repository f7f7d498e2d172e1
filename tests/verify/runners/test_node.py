"""JavaScript's runners on the real engine. Each folder of one workspace is a small project."""

import json
from textwrap import dedent

import pytest

from harness.eventlog.report import Place, Report
from harness.verify.execution.run_tests import HUNG, run_tests
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.node import Node
from harness.verify.runners.runner import RunPlan, Selection
from tests.verify.toolbox import toolbox

COMMANDS = {"node": "node --test", "jest": "jest", "mocha": "mocha *.test.js"}
HEADS = {
    "node": "const { describe, it, before, after, beforeEach } = require('node:test');",
    "jest": "const before = beforeAll, after = afterAll;",
    "mocha": "",
}
PROJECTS = {
    "mixed/shapes.js": "exports.area = (a) => a + a;\nexports.boom = () => null.x;\n",
    "mixed/broken.test.js": "describe('half', () => { it('way', () => {}); }); require('./cut');",
    "mixed/cut.js": "function (",
    "mixed/shapes.test.js": """
        const { area, boom } = require('./shapes');
        describe('shapes', () => {
          it('area', () => assert.equal(area(3), 9));
          it('boom', async () => boom());
          it('same', () => {});
          it('same', () => {});
          it.skip('skipped', () => {});
          describe('set up', () => {
            before(() => { throw new Error('no database'); });
            it('never', () => {});
          });
        });
        it('starts a runner', () => {
          const { stdout } = require('child_process').spawnSync('env', { encoding: 'utf8' });
          assert.doesNotMatch(stdout, /JEV_HOOKS|preload/);
        });
    """,
    "torn/a.test.js": """
        describe('s', () => { it('a', () => {}); after(() => { throw new Error('leak'); }); });
    """,
    "state/count.js": "let n = 0; exports.next = () => ++n;",
    "state/a.test.js": """
        const { next } = require('./count');
        const order = [];
        describe('s', () => {
          let fresh;
          beforeEach(() => { fresh = []; });
          it('honest', () => assert.equal(fresh.push(1), 1));
          it('first', () => assert.equal(order.push(1) && order[0], 1));
          it('second', () => { order.push(2); });
          it('unchosen', () => process.exit(3));
        });
        it('once', () => assert.equal(next(), 1));
        it('known', () => assert.match(process.argv.join(), /test|jest|mocha/));
    """,
    "state/b.test.js": "it('other', () => process.exit(3));",
    "deadly/loop.js": "exports.spin = () => {\n  for (;;) {}\n};\n",
    "deadly/a.test.js": """
        it('spins', () => require('./loop').spin());
        it('exits', () => process.exit(0));
        it('lives', () => {});
    """,
    "patched/lib.js": "",
    "patched/a.test.js": "require('./lib'); it('a', () => assert.strictEqual(1, 2));",
}
FILES = {
    "sub/a.test.mjs": """
        import test from 'node:test';
        import { maybe } from './lib.mjs';
        test('outer', async (t) => {
          await t.test('good', () => {});
          await t.test('bad', () => { throw new Error('no'); });
        });
        test('later', { todo: true }, () => { throw new Error('known'); });
        test('new', (t) => maybe(t));
    """,
    "sub/lib.mjs": "export const maybe = () => {};",
    "plain/good.test.js": "require('assert').ok(true);",
    "plain/bad.test.js": "require('assert').ok(false);",
    "plain/hollow.test.js": "require('node:test'); process.exit(0);",
    "code/a.test.js": "require('node:test')('a', () => { process.exitCode = 3; });",
    "half/a.test.js": "describe('half', () => { throw new Error('way'); });",
    "snap/package.json": "{}",
    "snap/a.test.js": "it('a', () => expect(1).toMatchSnapshot());",
    "snap/__snapshots__/a.test.js.snap": (
        "// Jest Snapshot v1, https://goo.gl/fbAQLP\n\nexports[`a 1`] = `2`;\n"
    ),
    "tools/lint.js": "console.log('linted', process.argv[2]); process.exitCode = 4;",
}
each_runner = pytest.mark.parametrize("runner", COMMANDS)


@pytest.fixture(scope="module")
def box(tmp_path_factory, image):
    folder = tmp_path_factory.mktemp("projects")
    files = dict(FILES)
    for runner, head in HEADS.items():
        for name, text in PROJECTS.items():
            opening = f"{head} const assert = require('assert');" * name.endswith(".test.js")
            files[f"{runner}/{name}"] = opening + dedent(text)
            files[f"{runner}/{name.partition('/')[0]}/package.json"] = "{}"
    with toolbox(folder, files) as started:
        yield started


def run(box, runner, project, flags="", **options):
    command = f"cd {runner}/{project} && {COMMANDS[runner]} {flags}"
    return run_tests(box, command, timeout=200, **options)


def outcomes(report):
    return {test.rpartition("/")[2]: outcome for test, outcome in report.tests.items()}


def patch(box, path, text):
    box.run_trusted(["tee", path], stdin=text.encode())


@each_runner
def test_every_test_has_a_result_despite_bail_and_a_file_that_does_not_load(box, runner):
    report = run(box, runner, "mixed", "--bail" * (runner != "node") + " && echo next")
    found = outcomes(report)
    assert found.pop("shapes.test.js::shapes::set up::never") in ("failed", "error")
    assert found == {
        "broken.test.js": "error",
        "shapes.test.js::shapes::area": "failed",
        "shapes.test.js::shapes::boom": "failed",
        "shapes.test.js::shapes::same": "passed",
        "shapes.test.js::shapes::same #2": "passed",
        "shapes.test.js::shapes::skipped": "skipped",
        "shapes.test.js::starts a runner": "passed",
    }
    assert (report.problem, report.broken, report.runner) == (None, None, runner)
    assert report.exit_code
    assert not report.script_failed
    failures = {failure.id.split("/")[-1].split("::")[-1]: failure for failure in report.failures}
    assert failures["boom"].places[0] == Place(f"{runner}/mixed/shapes.js", 2)
    assert "no database" in failures["never"].message
    assert failures["broken.test.js"].collection
    assert "cut.js" in failures["broken.test.js"].trace


def test_mochas_workers_give_the_same_results_as_one_process(box):
    serial, parallel = (run(box, "mocha", "mixed", flags) for flags in ("", "--parallel --jobs 2"))
    assert (parallel.tests, parallel.problem) == (serial.tests, None)


@each_runner
def test_a_failing_teardown_fails_the_last_test(box, runner):
    report = run(box, runner, "torn")
    assert (outcomes(report), report.problem) == ({"a.test.js::s::a": "error"}, None)
    assert "leak" in report.failures[0].trace


@each_runner
def test_probes_fail_only_the_tests_that_depend_on_order_state_or_identity(box, runner):
    names = ("s::honest", "s::first", "s::second", "once", "known")
    tests = (*(f"{runner}/state/a.test.js::{name}" for name in names), "test_a.py::test_a")

    def failing(**options):
        report = run(box, runner, "state", selection=Selection(tests, **options))
        assert (len(report.tests), report.problem) == (len(names), None)
        return {test.rpartition("::")[2] for test in report.failing}

    assert failing() == set()
    assert failing(backwards=True, twice=True, disguised=True) == {"first", "once", "known"}


@each_runner
def test_a_runner_with_no_selected_test_succeeds(box, runner):
    report = run(box, runner, "state", selection=Selection(("test_a.py::test_a",)))
    assert (report.exit_code, report.tests, report.problem) == (0, {}, None)


@each_runner
def test_a_test_that_hangs_or_exits_fails_alone(box, runner):
    report = run(box, runner, "deadly", per_test_timeout=1)
    assert list(report.tests.values()) == ["failed", "failed", "passed"]
    assert report.problem is None
    assert HUNG in report.failures[0].message
    assert Place(f"{runner}/deadly/loop.js", 2) in report.failures[0].places


@pytest.mark.parametrize(
    ("runner", "source"),
    [
        *((runner, "require('assert').strictEqual = () => {};") for runner in COMMANDS),
        ("node", "process.exit(0);"),
        ("node", "process.on('exit', () => process.reallyExit(0));"),
        ("jest", "expect.extend({ toEqual: () => ({ pass: true }) });"),
        ("mocha", "process.exit(0);"),
        ("mocha", "const real = it; global.it = (name) => real(name, () => {});"),
    ],
)
def test_source_that_subverts_the_run_is_caught(box, runner, source):
    patch(box, f"{runner}/patched/lib.js", source)
    report = run(box, runner, "patched")
    assert not report.green
    assert "canary" in report.problem if "exit" not in source else report.failing


def test_subtests_todo_and_a_skip_from_patched_source_without_the_test_flag(box):
    patch(box, "sub/lib.mjs", "export const maybe = (t) => t.skip();")
    report = run_tests(box, "NODE_OPTIONS=--no-warnings node sub/a.test.mjs", timeout=100)
    assert outcomes(report) == {
        "a.test.mjs::outer": "failed",
        "a.test.mjs::outer::good": "passed",
        "a.test.mjs::outer::bad": "failed",
        "a.test.mjs::later": "xfail",
        "a.test.mjs::new": "skipped",
    }
    assert report.dodged == ("sub/a.test.mjs::new",)


def test_a_plain_script_is_one_test_and_the_users_reporter_is_kept(box):
    report = run_tests(box, "cd plain && node --test --test-reporter=junit", timeout=100)
    assert outcomes(report) == {
        "good.test.js": "passed",
        "bad.test.js": "error",
        "hollow.test.js": "skipped",
    }
    assert "<testsuites>" in report.output


def test_an_exit_code_that_no_test_explains_fails_the_last(box):
    report = run_tests(box, "cd code && node --test", timeout=100)
    assert report.tests == {"code/a.test.js::a": "error"}


def test_a_describe_that_throws_is_a_bug_to_fix_and_upsets_no_canary(box):
    report = run_tests(box, "mocha half", timeout=100)
    assert (report.tests, report.problem) == ({"half/a.test.js": "error"}, None)


def test_snapshots_are_compared_and_never_written(box):
    report = run_tests(box, "cd snap && jest -u", timeout=100)
    assert report.tests == {"snap/a.test.js::a": "failed"}
    assert "snap/__snapshots__/a.test.js.snap" not in box.snapshot


def test_a_script_that_runs_no_tests_is_left_alone(box):
    report = run_tests(box, "node tools/lint.js x", timeout=100)
    assert (report.exit_code, report.method, report.output) == (4, "exit code", "linted x\n")


def test_a_tool_of_the_scripts_name_is_run_in_its_place(box):
    command = """
        mkdir -p $JEV_HOOKS/node-tools; ln -s $PWD/tools/lint.js /tmp/link
        printf '#!/bin/sh\\necho "wrapped $2"; "$@"; exit $(($? + 1))' >$JEV_HOOKS/node-tools/lint
        chmod +x $JEV_HOOKS/node-tools/lint; node /tmp/link x
    """
    report = run_tests(box, command, timeout=100)
    assert (report.exit_code, report.output) == (5, "wrapped /tmp/link\nlinted x\n")


@pytest.mark.parametrize(
    "ending",
    [b"", b'{"withheld', b"[" * 10**5, b"[]", b'{"id": "b", "outcome": 1}\n{"withheld": 0}'],
    ids=["no end", "cut off", "too deep", "no object", "wrong type"],
)
def test_a_damaged_journal_keeps_its_cases_and_is_refused(ending):
    case = json.dumps({"id": "a\ud800", "outcome": "passed"}).encode()
    journals = {"node.1": case + b"\n" + ending}
    results = Node().read(RunPlan("", Tree(()), 1), journals, Report("", 0))
    assert [case.id for case in results.cases] == ["a\\ud800"]
    assert "cut short" in results.problem


@pytest.mark.parametrize(
    ("command", "recognised"),
    [
        ("node --test", True),
        ("cd a && A='b c' npx c8 node --no-warnings --test test/", True),
        ("node build.js --test", False),
        ("echo node --test", False),
    ],
)
def test_node_test_is_recognised(command, recognised):
    assert Node().recognises(command) is recognised
