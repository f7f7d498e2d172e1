"""What a scripted model is sent over a whole run."""

import json
from itertools import pairwise

import pytest

from harness.eventlog.reducer import FORGOTTEN_AT_ONCE, KEPT_TURNS
from harness.eventlog.turns import Memory
from harness.model.scripted import call, calls, raw_call, say, status, usage
from tests.rig import BUGGY, FINISH, FIX, play, sh, write

GIVE_UP = call("give_up")
PLAN = "My plan: " + "the parser drops the sign, so fix it there and then the two callers. " * 3


def breaks(played):
    """The numbers of the requests that do not begin with the whole of the one before."""
    return [
        n
        for n, (a, b) in enumerate(pairwise(played.requests), 1)
        if b["messages"][: len(a["messages"])] != a["messages"] or a.get("tools") != b.get("tools")
    ]


def modules(project, count, lines):
    write(project, {f"src/m{n}.py": f"mark_{n}_ = 1\n" * lines for n in range(count)})
    return [call("read_file", path=f"src/m{n}.py") for n in range(count)]


def test_each_request_extends_the_last_whatever_happens_in_a_turn(project):
    script = [
        FINISH,
        calls(sh("touch src/new"), call("record_decision", decision="Go left.")),
        raw_call("read_file", "{"),
        say("Hm."),
        call("complete_step"),
        *[sh("true")] * 3,
        FIX,
        FINISH,
    ]
    played = play(project, script, plan=["Look", "Fix"], budget={"turns": 10})
    assert (played.result.outcome, breaks(played)) == ("verified", [])
    assert "Turns left: 1" in played.prompt()
    assert "in circles" in played.prompt()


def test_an_unchanged_status_is_given_once(project):
    played = play(project, [FIX, sh("echo 1"), sh("echo 2"), FINISH])
    assert played.prompt().count("Changed so far: src/calc.py") == 1


def test_the_last_twenty_reads_are_always_in_a_large_window(project):
    reads = modules(project, 48, lines=1000)  # 13 KB each
    first = {**call("read_file", path="src/calc.py", start_line=1, end_line=2), "say": PLAN}
    script = [first, call("record_decision", decision="Go left."), *reads[:47], GIVE_UP]
    played = play(project, script, context_window=200_000, verify=None)
    prompts = [played.prompt(n) for n in range(50)]
    for n, prompt in enumerate(prompts):
        assert all(prompt.count(f"mark_{m}_ ") == 1000 for m in range(max(0, n - 22), n - 2))
    assert 1 <= len(breaks(played)) <= 3
    assert max(map(len, prompts)) < 3 * 155_000
    assert "mark_0_" not in prompts[-1]
    for kept in (PLAN.strip(), "Go left.", "src/calc.py (lines 1 to 2); src/m0.py; src/m1.py"):
        assert kept in prompts[-1]


def test_a_stretch_ends_by_the_servers_own_count_and_takes_no_call_into_the_next(project):
    played = play(project, [sh("echo a"), usage(sh("echo b"), 70_000, 5), sh("echo c"), GIVE_UP])
    assert breaks(played) == [2]
    assert [m["role"] for m in played.requests[2]["messages"]] == ["system", "user"]
    assert "echo a" in played.prompt(2)


def test_a_turn_larger_than_the_window_is_cut_and_its_files_are_not_known(project):
    reads = calls(*modules(project, 8, lines=2000))
    script = [reads, call("write_file", path="src/m3.py", content=""), GIVE_UP]
    played = play(project, script, context_window=40_000, verify=None)
    assert len(played.prompt(1)) < 3 * 30_000
    assert played.acted[8].status == "conflict"


def test_an_overflow_that_names_a_small_window_makes_the_prompt_compact(project):
    overflow = status(400, body="This model's maximum context length is 4096 tokens.")
    played = play(project, [*modules(project, 3, lines=1000), overflow, GIVE_UP])
    assert len(played.prompt()) < 3 * 3072 < len(played.prompt(-2))


def test_a_file_in_a_prompt_that_overflowed_is_not_known(project):
    overflow = status(400, body="This model's maximum context length is 8192 tokens.")
    blind = call("write_file", path="src/m0.py", content="")
    played = play(
        project, [*modules(project, 1, lines=3000), overflow, blind, GIVE_UP], verify=None
    )
    assert played.acted[1].status == "conflict"


def test_dense_text_does_not_end_a_stretch_on_every_turn(project):
    turns = iter([*modules(project, 24, lines=1600), GIVE_UP])
    played = play(project, lambda r: usage(next(turns), len(str(r["messages"])) // 2, 9))
    assert len(breaks(played)) <= 8
    assert max(len(str(request["messages"])) // 2 for request in played.requests) < 100_000


def test_a_turn_in_another_script_is_cut_by_its_bytes(project):
    write(project, {f"src/{n}.txt": "日本語のテキスト\n" * 3000 for n in range(6)})
    reads = calls(*(call("read_file", path=f"src/{n}.txt") for n in range(6)))
    assert len(play(project, [reads, GIVE_UP], verify=None).prompt().encode()) < 3 * 70_000


@pytest.mark.parametrize(("window", "whole"), [(32_768, False), (200_000, True)])
def test_the_limit_on_output_grows_with_the_window(project, window, whole):
    played = play(project, [sh("seq 6000"), GIVE_UP], context_window=window)
    assert ("\n3000\n" in played.prompt()) == whole


def test_the_head_start_is_shown_once(project):
    played = play(project, [sh("true"), GIVE_UP], verify="pytest -q")
    assert [played.prompt(n).count(BUGGY) for n in (0, 1)] == [1, 1]


def test_remarks_are_forgotten_before_a_plan():
    notes = (PLAN, "Now the tests.", "And the parser.")
    assert Memory(notes).notes_within(len(PLAN) + 20) == (PLAN, "And the parser.")


def test_the_prompt_stays_bounded_and_old_calls_stay_reachable(project):
    fullest = KEPT_TURNS + FORGOTTEN_AT_ONCE - 1
    last = fullest + FORGOTTEN_AT_ONCE
    script = [sh(f"echo marker-{n}-; seq 200") for n in range(last)]
    script += [call("read_event_log", event=1), call("give_up")]
    played = play(project, script, context="compact")
    assert "marker-3-" not in played.prompt(last)
    assert all(f"marker-{n}-" in played.prompt(last) for n in range(last - 10, last))
    assert f"run_command {FORGOTTEN_AT_ONCE}." in played.prompt(last)
    assert len(played.prompt(last)) < 1.1 * len(played.prompt(fullest))
    assert "marker-0-" in played.prompt()
    # Between two drops, each prompt starts with the one before it.
    earlier, later = (played.requests[n]["messages"] for n in (last - 1, last))
    assert later[: len(earlier) - 1] == earlier[:-1]


def test_the_last_ten_calls_stay_for_as_long_as_they_fit(project):
    script = [*(sh(f"echo marker-{n}-; seq 1100") for n in range(11)), call("give_up")]
    prompt = play(project, script, context="compact").prompt()
    assert [n for n in range(11) if f"marker-{n}-" in prompt] == list(range(1, 11))


def test_prompts_fit_a_small_window(project):
    script = [*(sh(f"seq {n} 90000") for n in range(8)), call("give_up")]
    played = play(project, script, context_window=4096)
    assert max(len(played.prompt(n)) for n in range(9)) < 3 * 3072


def test_replayed_reasoning_counts_against_the_window(project):
    def thought(n):
        function = {"name": "run_command", "arguments": json.dumps({"command": f"echo {n}"})}
        made = [{"id": f"c{n}", "type": "function", "function": function}]
        message = {"role": "assistant", "reasoning_content": "hm " * 1500, "tool_calls": made}
        return status(200, body={"choices": [{"index": 0, "message": message}]})

    played = play(project, [*map(thought, range(8)), call("give_up")], context_window=8192)
    sent = json.dumps(played.requests[8]["messages"])
    assert "hm hm" in sent
    assert len(sent) < 3 * 6144
