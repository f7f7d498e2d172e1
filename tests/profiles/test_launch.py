"""Installing and starting a small agent, on the real engine."""

import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.profiles import Profile, launch, load_profile
from sandbox import Attachments, Sandbox
from sandbox.environment import agents
from sandbox.environment.cache import Entry, forget
from sandbox.errors import EngineError, InputError


def mounts(profile, folder, home, progress=lambda _: None):
    return launch.mounts(
        profile, folder, home=home, run_id="test", progress=progress, cancelled=threading.Event()
    )


def command(profile, prompt, interactive=False, continuing=False, model=None, args=()):
    return launch.command(
        profile,
        prompt=prompt,
        interactive=interactive,
        continuing=continuing,
        model=model,
        args=args,
    )


def installing(*commands):
    return Profile(name="small", install={"commands": commands}, commands={"unattended": ["true"]})


def test_the_agent_gets_its_prompt_settings_and_state(tmp_path, jev_home, backend):
    start = """#!/bin/sh
        printf '%s|' "$@" "$URL" "$BASH_ENV" "$(cat ~/.mine/own.json /etc/mine/link)"
        echo said >>~/.mine/talk/log
        touch /etc/mine/new /opt/jevbox/new 2>&1 | grep -c Read-only
        cat - /tmp/jevbox-prompt.md 2>/dev/null | wc -c"""
    profile = Profile(
        name="mine",
        commands={
            "unattended": ["/etc/mine/start"],
            "interactive": ["/etc/mine/start", "{options}", "--", "{prompt}"],
            "model": ["--model={model}"],
        },
        env={"URL": "{openai_url}/v1"},
        settings={"/etc/mine": {"start": start}},
        links={"/etc/mine": {"link": "/home/sandbox/.mine/own.json"}},
        home={".mine/own.json": {}},
        state=[".mine/talk"],
    )
    (project := tmp_path / "project").mkdir()
    attached = Attachments(mounts(profile, tmp_path / "run", jev_home))
    with Sandbox(project, backend=backend, attachments=attached) as box:

        def printed(started):
            env = started.env | {"BASH_ENV": "/tmp/env"}
            return box.run_trusted(started.argv, env=env, stdin=started.stdin).stdout

        rest = "http://127.0.0.2:61002/v1||{}{}|2\n"
        assert printed(command(profile, "-" * 3_000_000)) == f"{rest}3000000\n"
        started = command(profile, "--x $(id) {options}", True, model="-m", args=["{prompt}"])
        assert printed(started) == f"--model=-m|{{prompt}}|--|--x $(id) {{options}}|{rest}0\n"
        long = printed(command(profile, "é" * 400_000, True))
        assert long.startswith("--|Your task is in /tmp/jevbox-prompt.md.")
        assert long.endswith("\n800000\n")
    assert (tmp_path / "run/state/.mine/talk/log").read_text() == "said\n" * 3


def test_a_lone_word_is_not_left_to_be_taken_for_a_subcommand():
    assert command(load_profile("claude"), "update", True).argv[-2:] == ["--", "update "]


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("shell", {"prompt": None, "model": "m"}, "cannot be given a model"),
        ("shell", {"prompt": "ls"}, "takes no prompt"),
        ("codex", {"prompt": "x" * (launch.MAX_TYPED_PROMPT + 1)}, "larger than 1 MB"),
    ],
)
def test_what_a_profile_cannot_take_is_refused(name, given, message):
    with pytest.raises(InputError, match=message):
        command(load_profile(name), interactive=True, **given)


def test_an_agent_is_installed_once_and_then_needs_no_engine(
    tmp_path, jev_home, image, monkeypatch, request
):
    profile = installing(f"echo {uuid.uuid4()} >real", f"ln -s {agents.PLACE}/real link")
    said = []
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda n: mounts(profile, tmp_path / n, jev_home, said.append), "ab"))
    (built,) = (jev_home / "environments").iterdir()
    request.addfinalizer(lambda: forget(jev_home, Entry(jev_home, built.name).tag))
    (folder,) = {mount.source for each in both for mount in each if mount.target == agents.PLACE}
    assert (folder / "link").read_text() == (folder / "real").read_text()

    mounts(profile, tmp_path / "c", tmp_path / "another-home", said.append)
    assert (tmp_path / "another-home/agents" / folder.name / "real").is_file()
    assert said.count("Setting up: small") == 1

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert mounts(profile, tmp_path / "a", jev_home) == both[0]
    with pytest.raises(EngineError, match=r"not installed yet.* needs Docker"):
        mounts(installing("true"), tmp_path / "a", jev_home)
    monkeypatch.undo()


def test_a_failed_install_says_why_and_leaves_nothing(tmp_path, jev_home, image):
    with pytest.raises(EngineError, match=r"(?s)no luck.*Check `install:` in the profile of small"):
        mounts(installing("echo no luck; false"), tmp_path, jev_home)
    assert not list(jev_home.glob("agents/*"))


def test_gc_removes_only_the_installs_that_are_old_and_not_in_use(tmp_path, jev_home):
    in_use = agents.Recipe("small", None, (), ("true",)).key
    for name in (in_use, "old", "recent"):
        (jev_home / "agents" / name / "bin").mkdir(parents=True)
    mounts(installing("true"), tmp_path, jev_home)
    for name in (in_use, "old"):
        os.utime(jev_home / "agents" / name, (0, 0))
    assert agents.collect(jev_home, older_than=3600) == 1
    assert sorted(os.listdir(jev_home / "agents")) == sorted([in_use, "recent"])  # noqa: PTH208
