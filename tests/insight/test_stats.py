import json
from types import SimpleNamespace

import pytest

from harness.eventlog import events as ev
from harness.flow import events as fl
from harness.insight.stats import histogram
from tests.insight.logs import agent_log, flow_in_review
from tests.rig import jevbox


def groups(*args):
    found = json.loads(jevbox("stats", "--json", *args).stdout)["groups"]
    return {group["group"]: group for group in found}


@pytest.fixture
def two_models():
    with agent_log(model={"name": "big"}, label="terse") as run:
        run.turn(seconds=1)
        run.turn(status="refused", seconds=3)
        run.stop("verified")
    with agent_log(model={"name": "big"}, label="wordy") as run:
        run.turn(seconds=2)
        run.turn(status="failed", seconds=8)
        run.stop("failed")
    with agent_log(model={"name": "big"}) as run:
        run.stop("cancelled")
    with agent_log(model={"name": "small"}, label="terse") as run:
        run.turn(cost=None)
        run.turn()
        run.stop("verified")


def test_figures_are_grouped_by_model(two_models):
    big = groups()["big"]
    assert (big["runs"], big["solve_rate"]) == (3, 0.5)  # the cancelled run has no verdict
    assert big["turns"]["mean"] == pytest.approx(4 / 3)
    assert big["model_seconds"] == {"mean": 3.5, "p50": 2, "p95": 8}
    assert (big["actions"], big["tool_success_rate"], big["refusal_rate"]) == (4, 0.5, 0.25)
    assert (big["prompt_tokens"], big["completion_tokens"]) == (400, 40)
    assert big["cost"] == pytest.approx(0.04)


def test_runs_can_be_chosen_and_grouped_by_label(two_models):
    rates = {name: group["solve_rate"] for name, group in groups("--by", "label").items()}
    assert rates == {"terse": 1, "wordy": 0, "(no label)": None}
    assert list(groups("--last", "1")) == ["small"]
    assert groups("last", "last")["small"]["runs"] == 1


def test_one_unknown_price_makes_the_sum_unknown(two_models):
    assert groups()["small"]["cost"] is None
    rows = [line.split() for line in jevbox("stats").stdout.splitlines()]
    assert rows[0] == ["big", "small"]
    assert ["cost", "$0.0400", "unknown"] in rows


def test_time_with_no_process_belongs_to_no_state(monkeypatch):
    clock = SimpleNamespace(now=0)
    for module in ("log", "store"):
        monkeypatch.setattr(
            f"harness.eventlog.{module}.time", SimpleNamespace(time=lambda: clock.now)
        )
    with agent_log() as run:
        clock.now += 7
        run.begin()
        clock.now += 86400  # killed in ACTING, and resumed the next day with another model
        run.fire("restart", ev.Resumed(True, model={"name": "other"}))
        clock.now += 2
        run.stop("failed")
    spent = groups()["scripted, then other"]["seconds_by_state"]
    assert {state: s for state, s in spent.items() if s} == {"THINKING": 7, "STARTING": 2}


def test_a_question_that_got_no_reply_is_not_an_instant_one():
    unanswered = fl.Judged("worker", "risk", "unusable", problem="timed out", last=False)
    flow_in_review(opened=lambda log: log.record(unanswered))
    shown = groups()["orders (scripted)"]
    assert (shown["turns"]["mean"], shown["model_seconds"]["p50"]) == (1, 2)


def test_scores_that_bunch_at_a_threshold_show():
    for score in (0.1, 0.52, 0.54, 0.55):
        flow_in_review(score)
    shown = groups()["orders (scripted)"]["scores"]["risk.score"]
    assert {index: n for index, n in enumerate(shown["bins"]) if n} == {2: 1, 10: 2, 11: 1}
    lines = [" ".join(line.split()) for line in jevbox("stats").stdout.splitlines()]
    at = lines.index("---- threshold 0.55: 3 of 4 are within 0.05")
    assert (lines[at - 1], lines[at + 1]) == (f"0.50 | {'#' * 40} 2", f"0.55 | {'#' * 20} 1")


def test_a_score_on_an_edge_falls_in_the_bin_that_starts_there():
    assert histogram([n / 20 for n in range(21)], [])["bins"] == [1] * 19 + [2]


@pytest.mark.parametrize("scores", [[-5, 300], [1e308, -1e308], [0, 0]])
def test_scores_of_any_size_are_all_counted(scores):
    assert sum(histogram(scores, [0.5])["bins"]) == 2


def test_an_empty_store_is_no_error():
    assert groups() == {}
    assert "no runs yet" in jevbox("stats").stderr
