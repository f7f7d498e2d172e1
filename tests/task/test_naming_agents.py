"""Naming an agent in a task, or as an option."""

import pytest

import harness
from sandbox.errors import InputError


@pytest.mark.parametrize(
    ("written", "options", "said"),
    [
        (["claude", "codex"], {}, "Only `jevbox batch` takes a list"),
        ({"name": "jevbox", "model": "m"}, {}, "the task's own `model`"),
        (None, {"agent": " "}, "There is no agent called ' '"),
        (None, {"agent": "a/\0"}, "NUL"),
        (None, {"agent": "claude", "outside": True}, "not both"),
    ],
)
def test_a_mistake_is_named(tmp_path, written, options, said):
    with pytest.raises(InputError, match=said):
        harness.start({"goal": "g", "agent": written}, workspace=tmp_path, **options)


def test_a_profile_may_be_given_as_a_path_and_saved_on_windows(tmp_path):
    profile = tmp_path / "own.yaml"
    profile.write_bytes("commands:\r\n  unattended: [x]\r\n".encode("utf-8-sig"))
    with harness.start({"goal": "g"}, workspace=tmp_path, agent=profile) as run:
        assert run.state.task.agent.files == (profile,)
