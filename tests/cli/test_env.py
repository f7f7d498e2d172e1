import json
import subprocess
import sys

import pytest
import yaml

from harness.task.loading import Flags, load_task
from sandbox import InputError

WORKFLOW = """\
on: push
jobs:
  test:
    services: {cache: {image: "redis:7"}}
    env: {NOTE: "a # b: \\e[2J"}
    steps:
      - {uses: actions/setup-python@v6, with: {python-version: "3.10"}}
      - run: pytest unit
"""


def jevbox(folder, *words):
    argv = [sys.executable, "-m", "harness", *words, "--workspace", folder]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "project/.github/workflows").mkdir(parents=True)
    (folder / "ci.yml").write_text(WORKFLOW)
    (tmp_path / "project/unit").mkdir()
    (tmp_path / "project/unit/test_a.py").touch()
    (tmp_path / "project/a.py").touch()
    return tmp_path / "project"


def test_what_is_printed_can_be_pasted_into_a_task(checkout):
    printed = jevbox(checkout, "env").stdout
    assert 'python: "3.10"  # .github/workflows/ci.yml:7\n' in printed
    assert "\x1b" not in printed
    task = load_task({"goal": "Go.", **yaml.safe_load(printed)}, Flags(checkout, driver="patch"))
    assert (task.verify, task.toolchains) == ("pytest -q unit", {"python": "3.10"})
    assert (task.env["NOTE"], task.services[0]["port"]) == ("a # b: \x1b[2J", 6379)


@pytest.mark.parametrize(
    ("ignored", "value", "is_shown"),
    [("", "plain", True), ("local.sh", "plain", False), ("", "x9Kq2-vT71_zzPa", False)],
)
def test_no_value_is_taken_from_a_file_that_the_run_would_not_get(
    checkout, ignored, value, is_shown
):
    (checkout / ".github/workflows/ci.yml").write_text(
        WORKFLOW.replace("pytest", ". local.sh; pytest")
    )
    (checkout / "local.sh").write_text(
        f'export {"MODE" if value == "plain" else "DB_PASSWORD"}="{value}"\n'
    )
    (checkout / ".gitignore").write_text(ignored)
    subprocess.run("git init -q && git add .github", shell=True, cwd=checkout, check=True)
    assert (value in jevbox(checkout, "env").stdout) == is_shown


def test_json_gives_each_source(checkout):
    found = json.loads(jevbox(checkout, "env", "--json").stdout)
    assert found["sources"]["services.0.image"] == ".github/workflows/ci.yml:4"


def test_a_variable_reaches_the_command_and_verification_and_is_not_stored(
    tmp_path, image, jev_home, monkeypatch
):
    monkeypatch.setenv("FROM_HOST", "on-the-host")
    (folder := tmp_path / "empty").mkdir()
    check = '[ "$GIVEN" = "a=b" ] && [ ${#FROM_HOST} = 11 ]'
    flags = ["--env", "GIVEN=a=b", "--env", "FROM_HOST", "--verify", f"{check} && ls made"]
    argv = [
        sys.executable,
        "-m",
        "harness",
        "exec",
        "--json",
        *flags,
        "--",
        f"{check} && touch made",
    ]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert json.loads(done.stdout)["outcome"] == "verified"
    stored = (path.read_bytes() for path in jev_home.rglob("*") if path.is_file())
    assert not any(b"on-the-host" in data for data in stored)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"env": {"NOT_SET_HERE": None}}, "is not set here"),
        ({"env": {"A B": "1"}}, "not the name of a variable"),
        ({"toolchains": {"ruby": "3"}}, "not a toolchain"),
        ({"toolchains": {"python": "3; id"}}, "not a version"),
        ({"packages": ["a; id"]}, "one Debian package"),
        ({"services": ["mongo"]}, "not a service"),
        ({"services": ["redis", "valkey"]}, "two services have port 6379"),
    ],
)
def test_a_wrong_addition_is_named(checkout, keys, said):
    with pytest.raises(InputError, match=said):
        load_task({"goal": "Go.", **keys}, Flags(checkout, driver="patch"))


def test_a_client_of_the_server_cannot_ask_for_its_variables(checkout):
    task = {"goal": "Go.", "env": {"HOME": None}}
    with pytest.raises(InputError, match="whoever starts the server"):
        load_task(task, Flags(checkout, driver="outside"), confine=[checkout])
