import pytest

from harness.profiles import Profile, load_profile
from sandbox.errors import InputError
from tests.rig import write

SMALL = "commands:\n  unattended: [mine]\n"


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "config/jevbox/agents"


@pytest.mark.parametrize("name", ["claude", "codex", "mini-swe-agent", "aider", "shell"])
def test_a_bundled_profile_survives_being_stored(name):
    profile = load_profile(name)
    assert (profile.name, profile.source) == (name, None)
    assert Profile.model_validate(profile.model_dump(mode="json")) == profile


def test_a_name_is_found_in_the_users_folder_and_never_in_the_repository(
    tmp_path, config, monkeypatch
):
    project = write(tmp_path / "project", {"claude": SMALL, "claude.yaml": SMALL, "a.yaml": SMALL})
    monkeypatch.chdir(project)
    assert load_profile("claude", project).source is None
    with pytest.raises(InputError, match="no agent called 'a'"):
        load_profile("a", project)
    assert load_profile("a.yaml", project).source == str(project / "a.yaml")

    write(config, {"claude.yaml": SMALL})
    assert load_profile("claude", project).source == str(config / "claude.yaml")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean `claude`"):
        load_profile("cluade")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("stat: [a]", "did you mean `state`"),
        ("source: /etc", "unknown key `source`"),
        ("state: [../out]", "a relative path"),
        ("home: {/etc/passwd: x}", "a relative path"),
        ("settings: {/workspace: {a: b}}", "a folder in /etc"),
        ("links: {/etc/a: {b/c: /d}}", "with no folder"),
        ("install: {packages: [aider-chat]}", "pinned"),
        ("providers: [google]", "anthropic"),
        ("  interactive: [mine, '--task={prompt}']", "as a whole word"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, more, message):
    write(tmp_path, {"mine.yaml": f"{SMALL}{more}\n"})
    with pytest.raises(InputError, match=rf"mine.yaml:3: .*{message}"):
        load_profile("mine.yaml", tmp_path)
