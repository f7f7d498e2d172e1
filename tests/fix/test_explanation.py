"""Once the tests pass, `fix` asks a scripted model for the cause and the change."""

import pytest

from harness.model.scripted import call, calls, say, status
from tests.fix.jobs import fix
from tests.rig import FIX, FIXED, VERIFY, sh

WORDS = "add subtracted. It now adds."


@pytest.mark.parametrize(
    "answer",
    [
        call("finish", summary=WORDS),
        say(f"<think>A draft.</think>{WORDS}\n```bash\nrm src/calc.py\n```"),
        calls(sh("rm src/calc.py"), call("finish", summary=WORDS)),
    ],
)
def test_the_answer_is_the_summary_and_changes_nothing(project, answer):
    done = fix(project, [FIX, answer], "--", VERIFY)
    assert (done.ending, done.json["summary"]) == ((0, "verified"), WORDS)
    assert "what the cause was" in done.prompts[1]
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_fix_lands_though_the_model_has_gone(project):
    done = fix(project, [FIX, status(503)], "--", VERIFY)
    assert (done.ending, len(done.prompts)) == ((0, "verified"), 2)


@pytest.mark.parametrize(
    ("first", "flags"), [(FIX, ["--max-turns", 1]), (calls(FIX, call("finish", summary=WORDS)), [])]
)
def test_nothing_is_asked_past_the_budget_or_twice(project, first, flags):
    done = fix(project, [first], *flags, "--", VERIFY)
    assert (done.ending, len(done.prompts)) == ((0, "verified"), 1)
