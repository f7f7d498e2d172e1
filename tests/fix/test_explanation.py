"""Once the tests pass, `fix` asks a scripted model for the cause and the change."""

import pytest

from harness.model.scripted import call, calls, say, status
from tests.fix.jobs import fix
from tests.rig import FINISH, FIX, FIXED, VERIFY, sh, write

WORDS = "add subtracted. It now adds."


@pytest.mark.parametrize(
    "answer",
    [
        call("finish", summary=WORDS),
        say(f"<think>A draft.</think>{WORDS}\n```bash\nrm src/calc.py\n```"),
        call("give_up", reason=WORDS),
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


@pytest.mark.parametrize(
    "answer",
    [
        calls(sh("touch src/more.py"), call("finish", summary="And added more.py.")),
        say("<think>Maybe I should"),
        say("The cause was that", cut_off=True),
        say('<tool_call>{"name": "finish", "arguments": {"summary": </tool_call>'),
    ],
)
def test_words_that_may_be_untrue_or_unfinished_are_no_summary(project, answer):
    done = fix(project, [FIX, answer], "--context", "compact", "--", VERIFY)
    assert (done.ending, done.json["summary"]) == ((0, "verified"), "")


@pytest.mark.parametrize(
    ("last", "flags"), [(status(400), []), (call("give_up"), []), (sh("true"), ["--max-turns", 3])]
)
def test_a_model_that_works_on_cannot_lose_the_fix_that_passed(project, last, flags):
    done = fix(project, [FIX, sh("echo > src/calc.py"), last], *flags, "--", VERIFY)
    assert (done.ending, (project / "src/calc.py").read_text()) == ((0, "verified"), FIXED)


def test_a_fix_that_passed_does_not_wait_for_an_approval(project, tmp_path):
    policy = write(tmp_path, {"p.yaml": "extends: ci-fix\nshell: {ask: [git commit]}"}) / "p.yaml"
    done = fix(project, [FIX, sh("git commit -am x"), FINISH], "--policy", policy, "--", VERIFY)
    assert done.ending == (0, "verified")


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
