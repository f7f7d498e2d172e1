"""Which linters and type checkers detection finds, and how they are installed."""

import json

import pytest

from sandbox.environment.found import source_of
from sandbox.environment.plan import make_plan
from tests.rig import write

PYTHON = {"pyproject.toml": '[project]\nname = "a"\n[dependency-groups]\ntyping = ["types-b"]\n'}
FREEZE = "uv pip freeze --exclude-editable >/tmp/tested.txt"
INSTALL = "uv pip install -c /tmp/tested.txt"
HOOKS = """\
repos:
  - repo: ruff-pre-commit
    rev: 0123abc  # frozen: v0.9.1
    hooks: [{id: ruff, args: [--fix, --exit-non-zero-on-fix]}, {id: ruff-format}]
  - repo: flake8
    rev: 7.1.0
    hooks: [{id: flake8, files: ^docs/}]
  - repo: mirrors-mypy
    rev: v1.0.0
    hooks: [{id: mypy}]
  - repo: local
    hooks: [{id: types, entry: uv run pyright, args: [src], pass_filenames: false}]
"""
TOX = """\
[tox]
envlist = py3, typing
[testenv]
deps = freezegun
commands = pytest
[testenv:typing]
deps = mypy==1.15
commands = mypy --junit-xml out.xml src
"""


def plan(folder, files, *steps):
    jobs = {"on": "push", "jobs": {"ci": {"steps": [{"run": step} for step in steps]}}}
    ci = {".github/workflows/ci.yml": json.dumps(jobs)} if steps else {}
    return make_plan(write(folder, files | ci), None, None)


@pytest.mark.parametrize(
    ("step", "checks"),
    [
        ("uv run ruff check --output-format github --fix .", ["ruff check --no-fix ."]),
        ("ruff format --diff src", ["ruff format --check src"]),
        ("python -m mypy --install-types --non-interactive -p a", ["mypy -p a"]),
        (
            "flake8 . --exit-zero; flake8 --count --select=E9 .; flake8",
            ["flake8 --select=E9 .", "flake8"],
        ),
        ("mypy . || true\nruff check -o out.json .", ["ruff check --no-fix ."]),
        ("mypy $(git ls-files '*.py')", []),
        ("cd docs && flake8", []),
        ("cargo clippy", []),
    ],
)
def test_a_check_neither_edits_nor_reports(tmp_path, step, checks):
    assert list(plan(tmp_path, PYTHON, step).checks) == checks


def test_pre_commit_gives_its_pinned_versions(tmp_path):
    found = plan(tmp_path, PYTHON | {".pre-commit-config.yaml": HOOKS})
    assert found.checks == ("ruff check --no-fix", "ruff format --check", "pyright src")
    assert source_of(found.checks[0]) == ".pre-commit-config.yaml:4"
    assert f"{INSTALL} ruff==0.9.1 || true" in found.commands


def test_hooks_that_pre_commit_keeps_from_some_files_are_not_taken(tmp_path):
    found = plan(tmp_path, PYTHON | {".pre-commit-config.yaml": f"exclude: ^generated/\n{HOOKS}"})
    assert found.checks == ("pyright src",)


def test_what_a_check_needs_comes_after_the_tests_packages_and_may_fail(tmp_path):
    found = plan(tmp_path, PYTHON | {"tox.ini": TOX}, "tox -e typing", "tox")
    assert (found.test_command, found.checks) == ("pytest -q", ("mypy src",))
    order = "uv pip install freezegun", FREEZE, f"{INSTALL} mypy==1.15 || true"
    assert tuple(each for each in found.commands if each in order) == order


@pytest.mark.parametrize("command", ["- mypy", "mypy\nignore_outcome = True"])
def test_a_check_that_tox_lets_fail_is_not_taken(tmp_path, command):
    tox = f"[tox]\nenvlist = lint\n[testenv:lint]\ncommands = {command}\n"
    assert plan(tmp_path, PYTHON | {"tox.ini": tox}).checks == ()


@pytest.mark.parametrize("has_wheels", [True, False])
def test_requirements_that_a_job_takes_from_a_folder_never_come_from_the_index(
    tmp_path, has_wheels
):
    files = PYTHON | {"own.txt": "own-stubs"} | ({"wheels/a.whl": ""} if has_wheels else {})
    found = plan(tmp_path, files, "pip install --no-index --find-links wheels -r own.txt", "pytest")
    expected = ["uv pip install -r own.txt --no-index --find-links=wheels"] * has_wheels
    assert [each for each in found.commands if "own.txt" in each] == expected


def test_a_job_with_its_own_index_gets_only_its_linter(tmp_path):
    files = PYTHON | {"lint.txt": "--extra-index-url https://own.example/\nown-stubs\n"}
    tox = "[tox]\nenvlist = lint\n[testenv:lint]\ndeps = -r lint.txt\ncommands = mypy\n"
    commands = plan(tmp_path, files | {"tox.ini": tox}).commands
    assert f"{INSTALL} mypy || true" in commands
    assert "lint.txt" not in "".join(commands)


def test_clippy_fails_on_warnings_if_the_job_does(tmp_path):
    found = plan(tmp_path, {"Cargo.toml": ""}, "RUSTFLAGS=-Dwarnings cargo +stable clippy --tests")
    assert found.checks == ("cargo clippy --tests -- -Dwarnings",)
    assert "clippy" in found.layers[-1]


def test_npm_scripts_are_followed(tmp_path):
    scripts = {"test": "node --test", "lint": "eslint --fix . && tsc --noEmit", "make": "tsc"}
    files = {"package.json": json.dumps({"scripts": scripts})}
    found = plan(tmp_path, files, "npm run lint", "npm run make", "npm test")
    assert found.checks == ("npx eslint .", "npx tsc --noEmit")
