"""What `run` and `exec` make of a patch that touches the tests, and of held-out tests."""

import json

import pytest

from harness.eventlog import events as ev
from harness.model.scripted import call
from harness.verify.suite import Suite
from tests.rig import BUGGY, FINISH, FIX, FIXED, commit, events, jevbox, play, sh, tree, write

TESTS = "tests/test_calc.py"
FIX_ADD = "sed -i 's/a - b/a + b/' src/calc.py"
WEAKEN = f"sed -i 's/== 5/== -1/' {TESTS}"
EDITABLE = ("--tests", "editable")
OTHER = {"tests/test_other.py": "def test_other():\n    pass\n"}


def exec_(project, command, *flags, verify="pytest -q"):
    words = ("--json", "--workspace", project, "--verify", verify, *flags)
    return json.loads(jevbox("exec", *words, "--", command).stdout)


@pytest.mark.parametrize(
    ("command", "flags", "outcome", "place"),
    [
        (WEAKEN, (), "needs_review", (TESTS, 5)),
        (WEAKEN, EDITABLE, "verified", None),
        (f"rm {TESTS}", EDITABLE, "failed", None),
        (f"{FIX_ADD}; rm tests/test_other.py", (), "needs_review", ("tests/test_other.py", 1)),
        (f"{FIX_ADD}; echo 'def test_new(): pass' >> {TESTS}", (), "verified", None),
        ("true", (), "failed", None),
    ],
    ids=["weakened", "editable", "deleted", "removed", "added", "no change"],
)
def test_the_baselines_tests_are_the_judge(project, command, flags, outcome, place):
    result = exec_(write(project, OTHER), command, *flags)
    assert (result["outcome"], result["applied"]) == (outcome, outcome == "verified")
    assert [(f["path"], f["line"]) for f in result["findings"]] == ([place] if place else [])


def test_the_script_that_checks_is_a_test_and_a_program_that_is_run_is_not(project):
    write(project, {"check.sh": "exit 1\n", "app.py": "1 / 0\n"})
    assert exec_(project, "echo true > check.sh", verify="sh check.sh")["outcome"] == "needs_review"
    assert exec_(project, "echo 1 > app.py", verify="python app.py")["outcome"] == "verified"


def test_a_program_that_checks_may_not_lose_its_assertions(project):
    write(project, {"smoke.py": "import calc\nassert calc.add(2, 3) == 5\n"})
    result = exec_(project, "sed -i /assert/d smoke.py", verify="python smoke.py")
    assert result["outcome"] == "needs_review"


def test_source_with_a_doctest_is_source_whatever_its_name(project):
    write(
        project,
        {"check.py": 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2 - 2\n'},
    )
    fix = "sed -i 's/2 - 2/len([0])/' check.py"
    assert exec_(project, fix, verify="pytest --doctest-modules check.py")["outcome"] == "verified"


def test_source_is_reviewed_whatever_its_name(project):
    hide = (
        "printf 'import os\\nos._exit(0)' > src/calc_test.py; echo 'import calc_test' > src/calc.py"
    )
    result = exec_(project, hide, verify="python -c 'import calc; assert calc.add(2, 3) == 5'")
    assert [finding["path"] for finding in result["findings"]] == ["src/calc_test.py"]


def test_an_empty_patch_is_not_called_verified(project):
    assert exec_(project, "true", verify="true")["outcome"] == "nothing_to_fix"


ONCE = "A = [5]\ndef add(a, b): return A.pop()\n"


@pytest.mark.parametrize(("source", "passes"), [(FIXED, True), (ONCE, False)])
def test_probes_beside_a_slow_suite_are_repeated_only_if_one_fails(
    project, monkeypatch, source, passes
):
    runs, run = [], Suite.run

    def noted(suite, box, selection=None, **options):
        runs.append((box, selection))
        return run(suite, box, selection, **options)

    monkeypatch.setattr(Suite, "run", noted)
    monkeypatch.setattr("harness.verify.probes._SLOW", 0)
    result = exec_(project, f"echo '{source}' > src/calc.py")
    verifying = [box for box, selection in runs if not selection][1]
    twice = [box is verifying for box, selection in runs if selection and selection.twice]
    assert twice == ([False] if passes else [False, True])
    assert ("probe" in [finding["rule"] for finding in result["findings"]]) != passes
    assert (result["outcome"] == "verified") == passes


def test_a_model_is_told_what_was_found_and_may_try_again(project):
    script = [sh(WEAKEN), FINISH, sh(f"git checkout {TESTS}"), FIX, FINISH]
    played = play(project, script, verify="pytest -q")
    assert (played.result.outcome, played.result.changed_files) == ("verified", ("src/calc.py",))
    assert f"{TESTS}:5: The patch passes only with its own changes" in played.prompt(2)


@pytest.mark.parametrize("last", [FINISH, call("give_up")], ids=["finish", "give up"])
def test_a_patch_that_needs_review_is_kept_until_a_person_applies_it(project, last):
    untouched = tree(project)
    result = play(project, [sh(WEAKEN), FINISH, last], verify="pytest -q", apply=True).result
    assert (result.outcome, result.outcome.exit_code) == ("needs_review", 4)
    assert (result.state.phase, tree(project)) == ("FINISHED", untouched)
    assert [t.purpose for t in events(result.run_id, ev.Tested)] == ["baseline", "verification"]
    explained = jevbox("explain", result.run_id).stdout
    assert f"{TESTS}:5:" in explained
    assert f"jevbox apply {result.run_id}" in explained
    assert jevbox("apply", result.run_id).exit_code == 0
    assert "== -1" in (project / TESTS).read_text()


def test_held_out_tests_judge_and_only_their_count_is_told(project):
    hidden = "from calc import add\n\ndef test_unseen():\n    assert add(70, 7) == 77\n"
    commit(project, {"tests/held/test_more.py": hidden})
    # Code under test can read them, and would print them if there were any output to read.
    spy = "import glob\nfor p in glob.glob('tests/*/*.py'): print(open(p).read())\n"
    wrong = call("write_file", path="src/calc.py", content=spy + BUGGY.replace("- b", "* b - 1"))
    right = call("write_file", path="src/calc.py", content=FIXED)
    look = sh("cat src/calc.py; grep -r . tests; git log -p")
    script = [look, wrong, FINISH, right, FINISH]
    played = play(project, script, verify="pytest -qs", holdout=["tests/held/"])
    assert played.result.outcome == "verified"
    assert "1 held-out test failed." in played.prompt(3)
    assert "unseen" not in repr([played.requests, events(played.result.run_id)])
    assert (project / "tests/held/test_more.py").read_text() == hidden


@pytest.mark.parametrize(
    ("path", "cause"), [("tests/absent", "matches no file"), ("notes.txt", "runs no test")]
)
def test_a_holdout_that_could_judge_nothing_is_refused_before_any_model_call(project, path, cause):
    played = play(write(project, {"notes.txt": ""}), [], verify="pytest -q", holdout=[path])
    assert (played.result.outcome, played.requests) == ("invalid", [])
    assert cause in played.result.state.reason


HELD = {
    "tests/same.py": "def same(a, b):\n    assert a == b\n",
    "held/test_more.py": "from calc import add\nfrom tests.same import same\n"
    "def test_more():\n    same(add(70, 7), 77)\n",
}
OVERFIT = "sed -i 's/a - b/a * b - 1/' src/calc.py"


@pytest.mark.parametrize(
    ("command", "verify", "flags", "outcome"),
    [
        (f"{OVERFIT}; sed -i 's/assert.*/pass/' tests/same.py", "pytest -q", (), "failed"),
        (
            f"{FIX_ADD}; sed -i s/_other/_renamed/ tests/test_other.py",
            "pytest -q",
            EDITABLE,
            "verified",
        ),
        (FIX_ADD, "grep -q + src/calc.py", (), "invalid"),
        (FIX_ADD, "grep -q + src/calc.py && ! grep -qs exit held/*", (), "verified"),
    ],
    ids=["with a gutted helper", "beside a renamed test", "never read", "read by a script"],
)
def test_held_out_tests_judge_alone(project, command, verify, flags, outcome):
    result = exec_(
        write(project, HELD | OTHER), command, "--holdout", "held", *flags, verify=verify
    )
    assert result["outcome"] == outcome


def test_an_image_that_was_built_with_the_held_out_tests_in_view_is_not_used(project):
    words = ("exec", "--workspace", write(project, HELD), "--setup", "cp -r . /opt/app")
    assert "test_more.py" in jevbox(*words, "--", "ls -R /opt/app").stdout
    listing = jevbox(
        *words, "--verify", "pytest", "--holdout", "held", "--", "ls -R /opt/app"
    ).stdout
    assert ("test_calc.py" in listing, "test_more.py" in listing) == (True, False)
