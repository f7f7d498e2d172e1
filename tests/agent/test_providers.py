"""Whole runs against a mock of each provider, which rejects a request that breaks its rules."""

import pytest

from harness import api
from harness.eventlog import events as ev
from harness.machine.agent import DEADLINES, Phase
from harness.model.scripted import call, calls, raw_call, say
from harness.task.definition import Budget
from tests.model.mocks import PROVIDERS, Anthropic, OpenRouter, paced, refuse
from tests.model.mocks.openrouter import COST
from tests.rig import FINISH, FIX, events, sh, spec


def run(project, mock, **keys):
    return api.run(spec(project, model=mock.model, **keys))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_requests_extend_the_last_through_a_resume_until_a_stretch_ends(project, provider):
    script = [
        calls(sh("touch src/new"), call("read_file", path="src/calc.py")),
        say("Let me see."),
        raw_call("read_file", "{}"),
        FINISH,
        calls(*(sh(f"seq {n} 4000") for n in range(5))),  # which fills the stretch
        FIX,
        FINISH,
    ]
    with provider(script) as mock:
        stopped = run(project, mock, context_window=40_000, budget={"turns": 2})
        with api.resume(stopped.run_id, budget=Budget(turns=50)) as resumed:
            result = resumed.run()
    assert (result.outcome, mock.violations, mock.breaks()) == ("verified", [], [5])


def test_compact_prompts_get_past_the_check_on_thinking(project):
    with Anthropic([sh("touch src/a"), sh("touch src/b"), FIX, FINISH]) as mock:
        assert run(project, mock, context="compact").outcome == "verified"


def test_a_model_known_to_call_tools_is_not_taken_at_its_code_blocks(project):
    with Anthropic([say("```bash\ntouch src/x\n```"), call("give_up")]) as mock:
        assert run(project, mock).changed_files == ()
    assert "tools" in mock.requests[1]


def test_a_refusal_ends_the_run_as_one(project):
    with Anthropic([refuse()]) as mock:
        result = run(project, mock)
    assert (result.outcome, len(mock.requests)) == ("failed", 1)
    assert result.state.reason.startswith("The model refused")


def test_the_cost_that_a_provider_reports_binds(project):
    with OpenRouter([sh(f"echo {n}") for n in range(9)]) as mock:
        result = run(project, mock, budget={"cost": 1.5 * COST})
    assert (result.state.usage.turns, result.state.usage.cost) == (2, 2 * COST)


def test_a_reply_that_keeps_coming_outlasts_the_usual_deadline(project, monkeypatch):
    monkeypatch.setitem(DEADLINES, Phase.THINKING, 3)
    monkeypatch.setattr("harness.agent.loop.GRACE", 1)
    long = paced(0.1, {**calls(FIX, FINISH), "say": "So far. " * 30})
    with Anthropic([sh("true"), long]) as mock:
        result = run(project, mock)
    assert result.outcome == "verified"
    assert events(result.run_id, ev.Replied)[-1].seconds > 4
    assert any("So far." in event.tail for event in events(result.run_id, ev.Printed))
