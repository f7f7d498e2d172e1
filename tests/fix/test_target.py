"""Which failures a patch must fix: the new ones, the named ones, or all."""

import re

import pytest

from harness.model.scripted import call
from tests.fix.jobs import GIVE_UP, PATCH, fix, verify
from tests.rig import BUGGY, FIX, FIXED, VERIFY, commit, diff, jevbox, write

ADD, OLD = "tests/test_calc.py::test_add", "tests/test_env.py::test_env"
NEEDS_ENV = {
    "tests/test_env.py": "import os\n\ndef test_env():\n    assert os.environ['APP_ENV']\n"
}


@pytest.fixture
def repository(project):
    """One test has always failed, and an uncommitted edit has broken another."""
    return write(commit(project, NEEDS_ENV | {"src/calc.py": FIXED}), {"src/calc.py": BUGGY})


def test_a_failure_that_head_had_too_may_stay_and_is_listed(repository):
    done = fix(repository, [call("run_command", command="git show --format=%h"), FIX])
    assert (done.ending, done.json["fixed"]) == ((0, "verified"), [ADD])
    assert done.json["old_failures"] == [OLD]
    assert f"old failures, left as they are: {OLD}" in done.log
    assert "APP_ENV" not in done.prompts[0]
    # The model is told which commit is new, under the id that its sandbox knows.
    (new,) = re.findall(r"(\w+) Uncommitted changes \(files: src/calc.py\)", done.prompts[0])
    assert f"{new}\n\ndiff --git a/src/calc.py" in done.prompts[1]


def test_tests_see_one_commit_and_cannot_read_an_old_version(repository):
    one = 'test "$(git log --format=%s)" = Baseline'
    stored = "git cat-file --batch-all-objects --batch | grep -q 'a + b'"
    patch = diff(repository, {"src/calc.py": f"{BUGGY}# Look it up.\n"})
    lookup = f"{one} && grep -q Look src/calc.py && {stored}"
    assert verify(repository, patch, "--", lookup).ending == (1, "failed")
    assert verify(repository, PATCH, "--", one).json["passed_on_baseline"]


def test_with_held_out_tests_there_is_no_history(repository):
    write(repository, {"held/test_more.py": "def test_more():\n    pass\n"})
    look = call("run_command", command="git log --format=is:%s; find .git/history -type f")
    words = "--holdout", "held", "--", "pytest -q held; false"
    done = fix(repository, [look, GIVE_UP], *words)
    assert "is:Baseline" in done.prompts[1]
    assert not re.search("A change|Uncommitted|pack-history", done.prompts[1])


def test_in_a_clean_checkout_the_last_commit_made_the_new_failures(repository):
    done = verify(write(commit(repository), {"notes.log": "untracked"}), PATCH)
    assert (done.ending, done.json["old_failures"]) == ((0, "verified"), [OLD])


def test_if_no_failure_is_new_all_must_be_fixed_unless_since_reaches_further_back(repository):
    commit(commit(repository), {"README": "later"})
    done = verify(repository, PATCH)
    assert done.ending == (1, "failed")
    assert done.json["after"]["failing"] == [OLD]
    assert verify(repository, PATCH, "--since", "HEAD~2").ending == (0, "verified")


def test_an_old_failure_may_hide_in_a_folder_that_no_longer_loads(project):
    commit(project, NEEDS_ENV | {"src/calc.py": FIXED, "tests/conftest.py": "import calc\n"})
    write(project, {"src/calc.py": "def add(a, b:\n"})
    done = verify(project, diff(project, {"src/calc.py": FIXED}))
    assert (done.ending, done.json["old_failures"]) == ((0, "verified"), [OLD])


def test_a_test_that_fails_alone_at_the_good_commit_is_not_an_old_failure(project):
    chain = "import calc\nlog = []\ndef test_put(): log.append(calc.STEP)\ndef test_get(): assert log == [1]\n"  # noqa: E501
    commit(project, {"tests/test_chain.py": chain, "src/calc.py": f"{FIXED}STEP = 1\n"})
    write(project, {"src/calc.py": f"{BUGGY}STEP = 2\n"})
    done = verify(project, diff(project, {"src/calc.py": f"{FIXED}STEP = 2\n"}))
    assert (done.ending, done.json["old_failures"]) == ((1, "failed"), [])


LACKING = {
    "a server": "import socket\ndef test_env(): socket.create_connection(('127.0.0.1', 5432))",
    "a module": "def test_env():\n    import absent_package\n",
}


@pytest.mark.parametrize("source", LACKING.values(), ids=LACKING)
def test_what_only_an_old_failure_lacks_does_not_stop_a_fix(project, source):
    commit(commit(project, {"tests/test_env.py": source}), {"README": "later"})
    done = verify(project, PATCH)
    assert (done.ending, done.json["old_failures"]) == ((0, "verified"), [OLD])


def test_if_all_failures_lack_a_server_since_the_last_good_commit_no_model_is_called(project):
    commit(project, {"tests/test_env.py": LACKING["a server"], "src/calc.py": FIXED})
    done = fix(commit(project, {"README": "later"}), [])
    assert (done.json["outcome"], done.prompts) == ("error", [])
    assert re.search(r"Connection refused\n.*`services`", done.json["reason"])


def test_a_conftest_that_fails_by_itself_since_the_last_good_commit_is_no_bug(project):
    commit(project, {"tests/conftest.py": "open('/etc/absent.conf')\n"})
    done = fix(commit(project, {"README": "later"}), [])
    assert (done.json["outcome"], done.prompts) == ("error", [])
    assert "absent.conf" in done.json["reason"]


def test_a_test_that_skipped_itself_at_the_last_good_commit_may_do_so_again(project):
    skips = (
        "import calc, pytest\n"
        "@pytest.fixture\ndef three(): assert calc.add(1, 2) == 3\n"
        "def test_later(three): pytest.skip('not here')\n"
    )
    commit(project, {"tests/test_later.py": skips, "src/calc.py": FIXED})
    done = verify(write(project, {"src/calc.py": BUGGY}), PATCH, "--no-apply")
    assert (done.ending, done.json["fixed"]) == ((0, "verified"), [ADD])
    write(project, {"src/other.py": "x = 1\n"})
    assert jevbox("apply", done.json["run_id"]).exit_code == 0


@pytest.mark.parametrize(("skipped_then", "outcome"), [(True, "needs_review"), (False, "failed")])
def test_a_skip_after_the_line_that_failed_is_left_to_a_person(project, skipped_then, outcome):
    skips = (
        "import calc, pytest\n"
        "def test_later():\n    assert calc.add(1, 2) == 3\n"
        "    if calc.OFF: pytest.skip('not here')\n"
    )
    good = f"{FIXED}OFF = {skipped_then}\n"
    commit(project, {"tests/test_later.py": skips, "src/calc.py": good})
    write(project, {"src/calc.py": f"{BUGGY}OFF = {skipped_then}\n"})
    done = verify(project, diff(project, {"src/calc.py": f"{FIXED}OFF = True\n"}))
    assert done.json["outcome"] == outcome
    assert [each["rule"] for each in done.json["findings"]] == ["skipped-again"] * skipped_then


def test_only_dot_asks_for_every_failure(repository):
    assert verify(repository, PATCH, "--only", ".").ending == (1, "failed")
    assert verify(repository, PATCH, "--only", ".", "--", VERIFY).ending == (0, "verified")


@pytest.mark.parametrize("name", [ADD, "test_add", "./tests/test_calc.py"])
def test_only_names_the_failures_to_fix(project, name):
    done = verify(write(project, NEEDS_ENV), PATCH, "--only", name)
    assert (done.ending, done.json["old_failures"]) == ((0, "verified"), [OLD])


def test_an_old_failure_does_not_keep_the_rest_of_the_command_from_counting(repository):
    done = verify(repository, PATCH, "--", "pytest -q && grep -q 'a - b' src/calc.py")
    assert done.ending == (1, "failed")
    assert "exited with 1" in done.json["reason"]


def test_a_patch_that_fixes_nothing_on_a_red_baseline_fails(project):
    write(project, NEEDS_ENV | {"src/calc.py": FIXED})
    patch = diff(project, {"src/calc.py": FIXED.replace("a + b", "b + a")})
    done = verify(project, patch, "--only", "test_add")
    assert done.ending == (1, "failed")
    assert "fixes nothing" in done.json["reason"]


@pytest.mark.parametrize("flag", ["--since", "--only"])
def test_a_name_that_means_nothing_is_refused(repository, flag):
    done = fix(repository, [], flag, "no_such_thing")
    assert (done.ending, done.prompts) == ((2, "invalid"), [])
    assert f"{flag} no_such_thing names no" in done.json["reason"]
    assert "jevbox resume" not in done.log


def test_a_condition_that_the_last_good_commit_had_is_no_special_case(project):
    source = "def size(name):\n{}    return 0\n"
    branch = "    if name == 'odd-1.whl':\n        return 1234\n"
    test = "from link import size\ndef test_it():\n    assert size('odd-1.whl') == 1234\n"
    right, wrong = ({"src/link.py": source.format(lines)} for lines in (branch, ""))
    commit(project, right | {"src/calc.py": FIXED, "tests/test_link.py": test})
    patch = diff(commit(project, wrong), right)
    assert verify(project, patch, "--no-apply").ending == (0, "verified")
    commit(project, {"README": "later"})
    assert {each["rule"] for each in verify(project, patch).json["findings"]} == {"special-case"}
