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
    ],
)
def test_the_answer_is_the_summary_and_changes_nothing(project, answer):
    done = fix(project, [FIX, answer], "--", VERIFY)
    assert (done.ending, done.json["summary"]) == ((0, "verified"), WORDS)
    assert "what the cause was" in done.prompts[1]
    assert (project / "src/calc.py").read_text() == FIXED


@pytest.mark.parametrize(("context", "works_on"), [("auto", True), ("compact", False)])
def test_only_a_model_with_a_growing_prompt_may_work_on(project, context, works_on):
    script = [FIX, sh("touch src/more.py"), call("finish", summary=WORDS)]
    done = fix(project, script, "--context", context, "--", VERIFY)
    assert done.ending == (0, "verified")
    assert (project / "src/more.py").exists() == (done.json["summary"] == WORDS) == works_on


def test_a_model_that_only_repeats_itself_is_not_asked_for_long(project):
    done = fix(project, lambda _: FIX, "--", VERIFY)
    assert (done.ending, len(done.prompts)) == ((0, "verified"), 3)


def test_a_fix_lands_though_the_model_has_gone(project):
    done = fix(project, [FIX, status(503)], "--", VERIFY)
    assert (done.ending, len(done.prompts)) == ((0, "verified"), 2)


@pytest.mark.parametrize(
    ("first", "flags"), [(FIX, ["--max-turns", 1]), (calls(FIX, call("finish", summary=WORDS)), [])]
)
def test_nothing_is_asked_past_the_budget_or_twice(project, first, flags):
    done = fix(project, [first], *flags, "--", VERIFY)
    assert (done.ending, len(done.prompts)) == ((0, "verified"), 1)
