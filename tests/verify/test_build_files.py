"""A patch that changes what the next set-up runs is left to a person."""

import pytest

from tests.rig import outside, write


@pytest.mark.parametrize(
    ("verify", "writable", "outcome"),
    [
        ("true", ["**"], "needs_review"),
        (None, ["*.txt"], "needs_review"),
        ("true", ["./{requirements,other}.txt"], "verified"),
    ],
)
def test_new_requirements_need_review_unless_they_are_named(
    tmp_path, image, verify, writable, outcome
):
    checkout = write(tmp_path, {"app.py": ""})
    with outside(checkout, verify=verify, apply=True, permissions={"write": writable}) as run:
        run.execute("write_file", {"path": "requirements.txt", "content": "six\n"})
        while not run.state.resting:
            run.execute("finish")
    found = [(finding.path, finding.rule) for finding in run.state.findings]
    assert (run.state.outcome, run.state.applied) == (outcome, outcome == "verified")
    assert found == ([] if outcome == "verified" else [("requirements.txt", "set-up")])
