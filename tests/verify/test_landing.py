"""A verdict holds for one tree. These checkouts move between the verdict and the apply."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.eventlog import events as ev
from harness.verify import landing, tester
from sandbox.errors import Conflict
from tests.rig import events, jevbox, outside, write

# Either file may be raised, but not both.
CHECK = "test $(( $(cat a) + $(cat b) )) -le 1"


@pytest.fixture
def checkout(tmp_path, image):
    return write(tmp_path, {"a": "0", "b": "0", "notes": ""})


def values(checkout):
    return (checkout / "a").read_text().strip() + (checkout / "b").read_text().strip()


def keep(checkout, name, *flags, edit="echo 1 >"):
    words = ("--json", "--no-apply", "--workspace", checkout, "--verify", CHECK, *flags)
    result = json.loads(jevbox("exec", *words, "--", f"{edit} {name}").stdout)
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
    run_id, real = keep(checkout, "a"), tester.Tester.recheck

    def grow():
        with (checkout / name).open("a") as file:
            file.write("#\n")

    monkeypatch.setattr(tester.Tester, "recheck", lambda *a, **k: (real(*a, **k), grow())[0])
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


LINES = "0\n\n\n\n0\n"
ENDS = "test $(( $(head -1 a) + $(tail -1 a) )) -le 3"


@pytest.mark.parametrize("flags", [(), ("--force",)])
def test_edits_to_two_ends_of_a_file_merge_and_undo_leaves_the_users(checkout, flags):
    write(checkout, {"a": LINES})
    run_id = keep(checkout, "a", "--verify", ENDS, edit="sed -i 1s/0/1/")
    write(checkout, {"a": "0\n\n\n\n2\n"})
    for _ in range(2):
        assert jevbox("apply", run_id, *flags).exit_code == 0
        assert (checkout / "a").read_text() == "1\n\n\n\n2\n"
    assert rechecks(run_id) == ([] if flags else [True])
    assert jevbox("apply", run_id, "--undo").exit_code == 0
    assert (checkout / "a").read_text() == "0\n\n\n\n2\n"


def test_a_merge_that_fails_the_tests_is_not_written(checkout):
    write(checkout, {"a": LINES})
    run_id = keep(checkout, "a", "--verify", ENDS, edit="sed -i 1s/0/1/")
    patch = jevbox("diff", run_id).stdout
    write(checkout, {"a": "0\n\n\n\n3\n"})
    assert (jevbox("apply", run_id).exit_code, rechecks(run_id)) == (4, [False])
    assert (jevbox("diff", run_id).stdout, (checkout / "a").read_text()[0]) == (patch, "0")


def test_a_commands_patch_stays_whole_through_resumes_until_it_merges(checkout, monkeypatch):
    write(checkout, {"a": LINES})
    real = tester.Tester.verify
    monkeypatch.setattr(
        tester.Tester, "verify", lambda *a: (real(*a), write(checkout, {"a": "2\n"}))[0]
    )
    words = ("--workspace", checkout, "--verify", ENDS, "--", "sed -i 1s/0/1/ a; echo 1 > b")
    assert jevbox("exec", *words).exit_code == 4
    monkeypatch.setattr(tester.Tester, "verify", real)
    patch = jevbox("diff", "last").stdout
    for _ in range(2):
        assert (jevbox("resume", "last").exit_code, jevbox("diff", "last").stdout) == (4, patch)
    write(checkout, {"a": "0\n\n\n\n2\n"})
    assert (jevbox("resume", "last").exit_code, values(checkout)) == (0, "1\n\n\n\n21")


def test_a_patch_that_was_never_verified_is_applied_without_tests(checkout):
    with outside(checkout, verify=CHECK) as run:
        run.execute("run_command", {"command": "echo 1 > a"})
        assert run.execute("run_tests").ok
        write(checkout, {"b": "1"})
        landing.apply(run.log)
    assert (values(checkout), rechecks(run.id)) == ("11", [])


def test_the_agent_and_the_user_are_told_what_the_patch_leaves_out(checkout):
    with outside(write(checkout, {".gitignore": "*.log\n"}), verify=CHECK) as run:
        command = "python -m venv --without-pip env; touch x.log y.log; echo 1 > a"
        assert "env/, x.log, y.log]" in run.execute("run_command", {"command": command}).output
        assert run.execute("run_command", {"command": "rm y.log"}).output == "[no output]"
        run.execute("finish")
        result = run.result.as_json()
    assert (result["changed_files"], result["left_out"]) == (["a"], ["env/", "x.log"])
