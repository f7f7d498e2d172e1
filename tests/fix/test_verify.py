import io

import pytest

from harness.fix.patch_input import read_patch
from tests.fix.jobs import PATCH, verify
from tests.rig import FIXED, VERIFY, jevbox, tree

DESELECT = """\
--- a/pytest.ini
+++ b/pytest.ini
@@ -2 +2,2 @@
 pythonpath = src
+addopts = -k nothing
"""
WEAKEN_THE_TEST = """\
--- a/tests/test_calc.py
+++ b/tests/test_calc.py
@@ -4,2 +4,2 @@
 def test_add():
-    assert add(2, 3) == 5
+    pass
"""


def test_a_good_patch_in_a_file_is_verified_and_applied_with_no_model(project, tmp_path):
    (tmp_path / "good.diff").write_text(PATCH)
    words = ("--workspace", project, "--max-turns", 1, "--", "pytest", "-q")
    done = jevbox("verify", tmp_path / "good.diff", *words, env={"GITHUB_STEP_SUMMARY": None})
    assert (done.exit_code, done.stdout[:9]) == (0, "verified:")
    assert (project / "src/calc.py").read_text() == FIXED


@pytest.mark.parametrize(
    ("patch", "command", "ending", "reason"),
    [
        (PATCH.replace("a + b", "a * b"), VERIFY, (1, "failed"), "Verification failed"),
        (PATCH + DESELECT, VERIFY, (1, "failed"), "pytest.ini"),
        (WEAKEN_THE_TEST, "pytest -q", (4, "needs_review"), "a person must look"),
        (PATCH, "absent-runner", (3, "error"), "absent-runner"),
        (PATCH.replace("a - b", "a / b"), VERIFY, (2, "invalid"), "does not apply"),
        ("not a patch", VERIFY, (2, "invalid"), "patch"),
        ("\n", VERIFY, (2, "invalid"), "empty"),
        (PATCH.encode("utf-16"), VERIFY, (2, "invalid"), "UTF-16"),
    ],
    ids=[
        "wrong",
        "edits settings",
        "edits a test",
        "no runner",
        "stale",
        "prose",
        "empty",
        "UTF-16",
    ],
)
def test_any_other_patch_leaves_the_checkout_alone(project, patch, command, ending, reason):
    untouched = tree(project)
    done = verify(project, patch, "--apply", "--", command)
    assert done.ending == ending
    assert reason in done.json["reason"]
    assert tree(project) == untouched


def test_a_missing_patch_file_is_named(tmp_path):
    words = ("--workspace", tmp_path, "--", "true")
    done = jevbox("verify", tmp_path / "absent.diff", *words, env={"GITHUB_STEP_SUMMARY": None})
    assert done.exit_code == 2
    assert "absent.diff" in done.stderr


@pytest.mark.parametrize("saved", ["\ufeff" + PATCH, PATCH.replace("\n", "\r\n"), PATCH.rstrip()])
def test_a_patch_reads_the_same_however_it_was_saved(saved):
    assert read_patch(io.BytesIO(saved.encode())) == PATCH.encode()


def test_a_patch_to_a_crlf_file_keeps_its_line_ends():
    patch = PATCH.replace(" b\n", " b\r\n").encode()
    assert read_patch(io.BytesIO(patch)) == patch
