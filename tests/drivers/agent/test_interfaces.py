"""The real agents' own interfaces, against a scripted provider."""

import os

import pytest

from tests.cli.emulator import on_a_terminal
from tests.drivers.agent.provider import Provider
from tests.rig import jevbox


@pytest.mark.skipif(not os.environ.get("JEVBOX_TEST_PEERS"), reason="set JEVBOX_TEST_PEERS=1")
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_interface_continues_an_unattended_conversation_on_a_screen_of_its_own(
    agent, project, tmp_path, monkeypatch
):
    monkeypatch.chdir(project)
    with Provider(["Pomegranate."]) as provider:
        env = provider.env | {"CLAUDE_CONFIG_DIR": str(tmp_path), "CODEX_HOME": str(tmp_path)}
        jevbox(agent, "Name a fruit.", "--verify", "true", env=env)
        with on_a_terminal(agent, "--continue", "last", "-i", "And another?", env=env) as terminal:
            terminal.expect(b"\x1b[?1049h")
            terminal.expect(b"Done.")
            terminal.type(b"\x1d\x1d\x1d")
            assert terminal.finish() == 130
    heard = map(provider.heard, range(len(provider.requests)))
    assert any("Pomegranate." in each and "And another?" in each for each in heard)
