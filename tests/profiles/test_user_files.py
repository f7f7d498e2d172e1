import os

import pytest

from harness.profiles import load_profile, user_files
from tests.rig import write

TOKEN = "ghp_" + "R8kq2VxZ7mWc4Ltb9NfY3hJd6PsA1uGe5oKi"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return write(tmp_path / "home", {".claude/skills/a/SKILL.md": "a"})


def copied(home):
    target, said = home.parent / "copy", []
    user_files.copy(load_profile("claude").user_files, target, said.append)
    assert not any(path.is_symlink() for path in target.rglob("*"))
    files = (path for path in target.rglob("*") if path.is_file())
    return {str(p.relative_to(target / ".claude")): p.read_text() for p in files}, "\n".join(said)


def test_dotfile_links_are_followed(home):
    write(home, {"dot/notes.md": "n", "dot/b/SKILL.md": "b", "dot/skills/a/run.sh": "r"})
    (home / "dot/skills/a/run.sh").chmod(0o700)
    (home / ".claude/CLAUDE.md").symlink_to("../dot/notes.md")
    (home / ".claude/skills/b").symlink_to(home / "dot/b")
    (home / ".claude/skills/a/run.sh").symlink_to(home / "dot/skills/a/run.sh")
    assert copied(home) == (
        {"CLAUDE.md": "n", "skills/a/SKILL.md": "a", "skills/a/run.sh": "r"}
        | {"skills/b/SKILL.md": "b"},
        "",
    )
    assert os.access(home.parent / "copy/.claude/skills/a/run.sh", os.X_OK)


def test_the_agents_own_variable_names_the_folder(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(write(home / "work", {"CLAUDE.md": "work"})))
    assert copied(home)[0] == {"CLAUDE.md": "work"}


def test_no_credential_comes_along_by_name_content_or_link(home):
    private = ".claude/.credentials.json .claude/settings.json .claude/history.jsonl .ssh/config"
    private += " .claude.json diary/day.md .claude/skills/a/.env .claude/skills/a/auth.json"
    write(home, dict.fromkeys(private.split(), "private"))
    write(home, {".claude/skills/testing/call.sh": f"curl -H 'Authorization: {TOKEN}'"})
    links = {
        "CLAUDE.md": ".claude/.credentials.json",
        "agents": ".ssh",
        "commands": ".",
        "rules": ".claude",
        "skills/settings.md": ".claude/settings.json",
        "skills/history.md": ".claude/history.jsonl",
        "skills/state.md": ".claude.json",
        "skills/everything": ".",
        "skills/a/folder": "diary",
        "skills/a/file.md": "diary/day.md",
    }
    for name, target in links.items():
        (home / ".claude" / name).symlink_to(home / target)
    files, said = copied(home)
    assert files == {"skills/a/SKILL.md": "a"}
    assert "skills/testing/call.sh" in said
    assert "skills/a/folder" in said


def test_loops_fifos_and_broken_links_are_passed_over(home):
    skill = home / ".claude/skills/a"
    for name, target in {"up": ".", "self": "self", "broken": "nothing"}.items():
        (skill / name).symlink_to(target)
    os.mkfifo(skill / "fifo")
    assert copied(home)[0] == {"skills/a/SKILL.md": "a"}


def test_what_is_past_a_limit_is_left_out_and_named(home, monkeypatch):
    write(home, {".claude/skills/a/big": "", **{f".claude/agents/{n}.md": "x" for n in range(30)}})
    os.truncate(home / ".claude/skills/a/big", user_files.MAX_BYTES + 1)
    monkeypatch.setattr(user_files, "MAX_ENTRIES", 20)
    files, said = copied(home)
    assert "skills/a/SKILL.md" in files
    assert len(files) < 20
    assert "limit of 20 MB: skills/a/big" in said
    assert "limit of 20 files: agents" in said
