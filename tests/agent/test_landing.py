"""A verdict holds for one tree. These checkouts move between the verdict and the apply."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.agent import landing, suite
from harness.state import events as ev
from sandbox.errors import Conflict
from tests.rig import events, jevbox, outside, write

# Either file may be raised, but not both.
CHECK = "test $(( $(cat a) + $(cat b) )) -le 1"


@pytest.fixture
def checkout(tmp_path, image):
    return write(tmp_path, {"a": "0", "b": "0", "notes": ""})


def values(checkout):
    return (checkout / "a").read_text().strip() + (checkout / "b").read_text().strip()


def keep(checkout, name, *flags):
    words = ("--json", "--no-apply", "--workspace", checkout, "--verify", CHECK, *flags)
    result = json.loads(jevbox("exec", *words, "--", f"echo 1 > {name}").stdout)
    assert result["outcome"] == "verified"
    return result["run_id"]


def rechecks(run_id):
    return [t.passed for t in events(run_id, ev.Tested) if t.purpose == "recheck"]


def test_of_two_patches_that_pass_only_apart_the_second_needs_force(checkout):
    first, second = keep(checkout, "a"), keep(checkout, "b")
    assert (jevbox("apply", first).exit_code, rechecks(first)) == (0, [])
    refused = jevbox("apply", second)
    assert (refused.exit_code, values(checkout), rechecks(second)) == (4, "10", [False])
    assert f"jevbox apply {second} --force" in refused.stderr
    assert (jevbox("apply", second, "--force").exit_code, values(checkout)) == (0, "11")


def test_an_old_failure_that_was_fixed_meanwhile_is_no_longer_excused(checkout):
    tests = "a, b = (int(open(name).read()) for name in 'ab')\n"
    write(checkout, {"test_it.py": f"{tests}def test_a(): assert a > b\ndef test_b(): assert b\n"})
    run_id = keep(checkout, "b", "--verify", "pytest -q", "--only", "test_b")
    write(checkout, {"a": "1"})
    assert (jevbox("apply", run_id).exit_code, values(checkout)) == (4, "10")


def test_a_change_that_does_no_harm_costs_one_more_verification(checkout):
    run_id = keep(checkout, "a")
    write(checkout, {"notes": "mine"})
    assert (jevbox("apply", run_id).exit_code, rechecks(run_id)) == (0, [True])
    assert (values(checkout), (checkout / "notes").read_text()) == ("10", "mine")


@pytest.mark.parametrize(("name", "code", "tries"), [("job.log", 0, 1), ("new.py", 4, 3)])
def test_a_growing_log_is_let_be_and_code_that_keeps_changing_is_not(
    checkout, monkeypatch, name, code, tries
):
    run_id, real = keep(checkout, "a"), suite.recheck

    def grow():
        with (checkout / name).open("a") as file:
            file.write("#\n")

    monkeypatch.setattr(suite, "recheck", lambda *args: (real(*args), grow())[0])
    grow()
    assert (jevbox("apply", run_id).exit_code, len(rechecks(run_id))) == (code, tries)


def test_runs_that_finish_together_take_turns_and_the_loser_can_resume(checkout):
    with outside(checkout, verify=CHECK) as one, outside(checkout, verify=CHECK) as other:
        for run, name in ((one, "a"), (other, "b")):
            run.execute("run_command", {"command": f"echo 1 > {name}"})
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda run: run.execute("finish"), (one, other)))
        assert sorted([one.state.outcome, other.state.outcome]) == ["conflict", "verified"]
        assert values(checkout) in ("10", "01")

        loser = other if one.state.applied else one
        with pytest.raises(Conflict, match="does not pass there"):
            landing.apply(loser.log)
        loser.resume()
        assert (loser.run().outcome, loser.state.verification.passed) == (None, False)
