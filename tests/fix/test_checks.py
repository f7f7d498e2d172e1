"""A project's own linters, detected and installed, beside its tests."""

import pytest

from harness.model.scripted import call
from tests.fix.jobs import PATCH, fix, verify
from tests.rig import BUGGY, FIXED, commit, diff, write

CI = """\
on: push
jobs:
  lint:
    steps:
      - run: pip install ruff
      - run: ruff check --fix --select F . && ruff format --check --config absent.toml
  test:
    steps: [run: pytest]
"""
# Workspaces share an image only if its set-up reads a file, and theirs are the same.
FILES = {".github/workflows/ci.yml": CI, "requirements.txt": "pytest\n"}
RUFF = "ruff check --no-fix --select F ."
UNUSED = "ruff::src/calc.py::F401 `os` imported but unused"
MEND = call("edit_file", path="src/calc.py", old="import os\n", new="")


@pytest.fixture
def linted(project):
    return write(project, FILES)


def test_a_fix_for_a_test_may_not_turn_a_green_check_red(linted):
    patch = diff(linted, {"src/calc.py": f"import os\n{FIXED}"})
    done = verify(linted, patch, "--no-apply")
    assert (done.ending, done.json["checks"]) == ((1, "failed"), [RUFF])
    assert UNUSED in done.json["reason"]
    assert "Left out `ruff format --check --config absent.toml`: it does not run" in done.log
    assert verify(linted, patch, "--no-checks").ending == (0, "verified")


@pytest.mark.parametrize("has_history", [True, False])
def test_fix_repairs_a_red_check(linted, has_history):
    if has_history:
        commit(linted, {"src/calc.py": FIXED})
    done = fix(write(linted, {"src/calc.py": f"import os\n{FIXED}"}), [MEND])
    assert (done.ending, done.json["fixed"]) == ((0, "verified"), [UNUSED])
    assert RUFF in done.prompts[0]


def test_a_check_that_was_red_at_the_last_good_commit_is_left_out_unless_it_is_named(linted):
    commit(linted, {"src/calc.py": FIXED, "src/other.py": "import os\nx = 1\n"})
    done = verify(write(linted, {"src/calc.py": BUGGY}), PATCH)
    assert (done.ending, done.json["checks"]) == ((0, "verified"), [])
    assert "no complaint that is new" in done.json["unchecked"][0]
    commit(linted, {"README": "later"})
    assert fix(linted, []).ending == (0, "nothing_to_fix")
    mend = call("edit_file", path="src/other.py", old="import os\n", new="")
    done = fix(linted, [mend], "--only", "ruff")
    assert done.ending == (0, "verified"), done.log


def test_a_complaint_about_a_test_is_not_the_patchs_to_fix(linted):
    commit(linted, {"src/calc.py": FIXED})
    write(linted, {"src/calc.py": f"import os\n{BUGGY}", "tests/test_new.py": "import os\n"})
    done = verify(linted, diff(linted, {"src/calc.py": FIXED}))
    assert (done.ending, done.json["checks"]) == ((0, "verified"), [RUFF])
    assert done.json["old_failures"] == [UNUSED.replace("src/calc", "tests/test_new")]


def test_a_complaint_about_a_held_out_file_does_not_show_that_its_tests_ran(linted):
    write(linted, {"held/uncollected.py": "import os\n"})
    assert verify(linted, PATCH, "--holdout", "held").ending == (2, "invalid")
