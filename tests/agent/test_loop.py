"""Whole runs: a scripted model over HTTP, and a real container."""

import json
import os

import pytest

from harness.eventlog import events as ev
from harness.model.scripted import call, calls, raw_call, say, status, usage
from harness.task.loading import DEFAULT_BUDGET
from sandbox.errors import InputError
from tests.rig import BUGGY, FILES, FINISH, FIX, FIXED, events, play, sh, tree, write


def statuses(played):
    return [str(acted.status) for acted in played.acted]


def test_the_checkout_gets_exactly_the_verified_patch(project):
    new_test = call("write_file", path="tests/test_new.py", content="def test_new():\n    pass\n")
    script = [call("run_tests"), FIX, new_test, sh("pytest -q"), call("run_tests"), FINISH]
    played = play(project, script, verify="pytest -q")
    assert (played.result.outcome, played.result.applied) == ("verified", True)
    assert statuses(played) == ["failed", "ok", "ok", "ok", "ok", "ok"]
    assert played.result.changed_files == ("src/calc.py", "tests/test_new.py")
    assert tree(project).keys() == {*FILES, "tests/test_new.py"}
    assert (project / "src/calc.py").read_text() == FIXED
    assert played.result.as_json()["passed_on_baseline"] is False


def test_the_first_prompt_shows_the_failure_and_the_file_behind_it(project):
    played = play(project, [call("give_up", reason="Too hard.")], verify="pytest -q")
    assert "tests/test_calc.py::test_add" in played.prompt()
    assert BUGGY in played.prompt()
    assert (played.result.outcome, played.result.state.reason) == ("failed", "Gave up: Too hard.")


def test_a_model_that_only_claims_success_fails(project):
    before = tree(project)
    played = play(project, lambda _: FINISH)
    assert (played.result.outcome, played.result.applied) == ("failed", False)
    assert tree(project) == before


def test_finishing_with_no_change_fails_even_if_verify_passes(project):
    assert play(project, [FINISH], verify="true").result.outcome == "failed"


def test_a_policy_without_write_paths_may_finish_with_no_change(project):
    played = play(project, [FINISH], verify=None, permissions={"write": []})
    assert played.result.outcome == "unverified"


def test_an_unverified_patch_is_kept_and_not_applied(project):
    result = play(project, [FIX, FINISH], verify=None).result
    assert (result.outcome, result.applied) == ("unverified", False)
    assert result.changed_files == ("src/calc.py",)
    assert (project / "src/calc.py").read_text() == BUGGY


def test_verification_does_not_see_what_the_model_left_outside_the_patch(project):
    script = [sh("touch /tmp/ok src/new"), FINISH, call("give_up")]
    played = play(project, script, verify="test -e /tmp/ok")
    assert played.result.outcome == "failed"
    assert "Verification failed" in played.prompt()


def test_calls_in_one_reply_run_in_order(project):
    script = [calls(sh("echo 1 >> src/n"), sh("echo 2 >> src/n"), sh("cat src/n"), FIX, FINISH)]
    played = play(project, script)
    assert played.acted[2].output == "1\n2"
    assert played.result.outcome == "verified"


def test_three_malformed_replies_in_a_row_end_the_run(project):
    script = [raw_call("read_file", "{"), sh("true"), call("read_file"), say(""), call("nope")]
    played = play(project, script)
    assert "malformed" in played.result.state.reason
    assert len(played.requests) == 5
    assert "read_file takes path" in played.prompt(3)


def test_a_run_that_ends_on_its_budget_first_verifies_its_patch(project):
    result = play(project, [FIX, sh("true")], budget={"turns": 2}).result
    assert (result.outcome, result.applied) == ("verified", True)


@pytest.mark.parametrize(
    ("budget", "amount"), [({"turns": 1}, "1 turn"), ({"tokens": 1000}, "1,000 tokens")]
)
def test_a_spent_budget_fails_the_run_and_keeps_the_patch(project, budget, amount):
    result = play(project, [usage(sh("touch src/half"), 5000, 10)], budget=budget).result
    assert (result.outcome, result.changed_files) == ("failed", ("src/half",))
    assert result.state.reason.startswith(f"The budget of {amount} is spent.")


def test_a_bad_key_stops_the_run_at_once(project):
    played = play(project, lambda _: status(401))
    assert played.result.outcome == "error"
    assert len(played.requests) == 1


def test_a_missing_key_is_reported_without_waiting_for_the_sandbox(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    played = play(project, [], model="anthropic/claude-sonnet-5-5", verify="sleep 86400")
    assert played.result.outcome == "error"
    assert "ANTHROPIC_API_KEY" in played.result.state.reason


def test_a_chosen_cost_budget_is_refused_if_the_price_is_unknown(project):
    played = play(project, [FIX, FINISH], budget={"cost": DEFAULT_BUDGET.cost})
    assert (played.result.outcome, played.requests) == ("error", [])
    assert "price of scripted is unknown" in played.result.state.reason


def test_a_server_that_drops_tools_gets_the_text_protocol(project):
    script = [
        usage(say("Let me think."), 60, 5),
        say("```bash\ncat src/calc.py\n```"),
        say(f"```python path=src/calc.py\n{FIXED}```"),
        say("finish: added"),
    ]
    played = play(project, script)
    assert played.result.outcome == "verified"
    assert played.requests[3]["messages"][:2] == played.requests[1]["messages"]  # it grows too
    assert ["tools" in request for request in played.requests] == [True, False, False, False]
    roles = [message["role"] for message in played.requests[-1]["messages"]]
    assert roles == ["system", *["user", "assistant"] * 2, "user"]


def test_a_text_model_is_shown_the_tests_and_finishes_by_having_nothing_to_add(project):
    script = [usage(say(f"```python path=src/calc.py\n{FIXED}```"), 60, 5), say("That was it.")]
    played = play(project, [usage(say("```bash\ncat src/calc.py\n```"), 60, 5), *script])
    assert (played.result.outcome, len(played.requests)) == ("verified", 3)
    assert played.prompt().endswith("reply with: finish")


def test_a_part_never_replaces_a_file_that_was_read_long_ago(project):
    code, settings = "def f():\n    return 1\n\n\ndef g():\n    return 2\n", "a: 1\nb: 2\nc: 3\n"
    files = {"src/two.py": code, "src/s.yaml": settings} | {f"src/{n}": "x" for n in range(8)}
    write(project, files)
    reads = usage(say("\n".join(f"read_file: {path}" for path in files)), 60, 5)
    reply = (
        "```python path=src/two.py\ndef g():\n    return 3\n```\n```yaml path=src/s.yaml\nb: 4\n```"
    )
    played = play(project, [reads, say(reply), say("finish: done")], verify=None, apply=True)
    assert "only a part of src/s.yaml" in played.prompt()
    assert (project / "src/two.py").read_text() == code.replace("2", "3")
    assert (project / "src/s.yaml").read_text() == settings


def test_a_code_block_from_a_model_that_calls_tools_is_not_run(project):
    played = play(project, [sh("true"), say("```bash\ntouch src/x\n```"), call("give_up")])
    assert played.result.changed_files == ()


def test_a_reply_that_was_cut_off_is_never_written(project):
    half = json.dumps({"path": "src/new.py", "content": "x = "})
    played = play(project, [raw_call("write_file", half, cut_off=True), call("give_up")])
    assert played.result.changed_files == ()
    assert "cut off" in played.prompt()


def test_a_step_limits_the_tools_and_is_done_only_when_its_check_holds(project):
    plan = [
        {"name": "Look", "tools": ["read_file"]},
        {"name": "Fix", "check": "grep -q + src/calc.py"},
    ]
    done = call("complete_step", summary="Seen it.")
    played = play(project, [FIX, done, done, FINISH, FIX, FINISH], plan=plan)
    assert statuses(played) == ["refused", "ok", "failed", "failed", "ok", "ok"]
    assert "From step 1: Seen it." in played.prompt(2)
    steps = events(played.result.run_id, ev.StepDone)
    assert [(step.step, list(step.artifacts)) for step in steps] == [
        ("1", []),
        ("2", ["src/calc.py"]),
    ]


def test_a_write_needs_a_view_that_a_prompt_has_shown(project):
    write(project, {"src/other.py": "keep = 1\n"})
    blind = call("write_file", path="src/other.py", content="new = 1\n")
    script = [calls(call("read_file", path="src/other.py"), blind, blind), blind, call("give_up")]
    played = play(project, script, verify=None)  # or the head start would show the file
    assert "keep = 1" not in played.prompt(0)
    assert statuses(played)[:4] == ["ok", "conflict", "conflict", "ok"]


def test_a_new_attempt_starts_from_the_baseline_and_is_told_what_failed(project):
    script = [sh("echo wrong > src/wrong.txt"), call("give_up", reason="Dead end."), FIX, FINISH]
    played = play(project, script, attempts=2)
    assert played.result.changed_files == ("src/calc.py",)
    assert "Dead end." in played.prompt(2)
    assert "+wrong" in played.prompt(2)


def test_an_edit_made_during_the_run_is_not_overwritten(project):
    def script(_):
        (project / "src/calc.py").write_text("mine = 1\n")
        return calls(FIX, FINISH)

    result = play(project, script).result
    assert (result.outcome, result.outcome.exit_code) == ("conflict", 4)
    assert result.changed_files == ("src/calc.py",)
    assert (project / "src/calc.py").read_text() == "mine = 1\n"


def test_a_rule_that_redaction_would_void_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SONAR_PROJECT_KEY", "billing-api")
    with pytest.raises(InputError, match="policy holds the value of SONAR_PROJECT_KEY"):
        play(tmp_path, [], permissions={"hide": ["billing-api/keys/**"]})


def test_a_test_with_a_token_in_its_id_is_not_taken_to_have_vanished(project):
    test = "import pytest\n@pytest.mark.parametrize('key', ['AKIA' + 'A1' * 8])\ndef test(key): ..."
    write(project, {"tests/test_keys.py": test})
    assert play(project, [FIX, FINISH], verify="pytest -q").result.outcome == "verified"


@pytest.mark.parametrize("closing", [FINISH, call("complete_step")])
def test_a_failed_action_cancels_a_later_claim_to_be_done(project, closing):
    miss = call("edit_file", path="src/calc.py", old="absent", new="x")
    played = play(project, [calls(FIX, miss, closing), FINISH], plan=["Fix"])
    assert statuses(played) == ["ok", "failed", "failed", "ok"]
    assert "Not run, because `edit_file src/calc.py` did not succeed" in played.prompt()
    assert played.result.outcome == "verified"


def test_a_call_that_the_server_left_in_the_text_is_run(project):
    leaked = {"name": "run_command", "arguments": {"command": "touch src/x"}}
    script = [sh("true"), say(f"<tool_call>{json.dumps(leaked)}</tool_call>"), call("give_up")]
    assert play(project, script).result.changed_files == ("src/x",)
