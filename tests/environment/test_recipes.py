"""What detection reads from CI files and task runners."""

import random
import time
from textwrap import dedent, indent

import pytest

from sandbox.environment import FolderTree, detect
from sandbox.environment.found import source_of
from sandbox.environment.indexes import check_indexes
from sandbox.environment.plan import make_plan
from sandbox.errors import InputError

CI = ".github/workflows/ci.yml"
PACKAGE = """
[build-system]
requires = ["x"]
[project]
name = "own-lib"
optional-dependencies = {cli = ["a"], yaml = ["b"]}
[dependency-groups]
unit = ["c"]
"""
MATRIX = """\
on: [push]
env: {MODE: strict, FORCE_COLOR: 1, KEY: "${{ secrets.KEY }}"}
jobs:
  docs:
    runs-on: ubuntu-latest
    steps: [run: pytest docs]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: [3.9, 3.10, 3.13t, pypy3.11, 3.12, 3.15]
        exclude: [{python: 3.12, os: ubuntu-latest}]
    services:
      db:
        image: postgres:16
        ports: ["5433:5432"]
        env: {POSTGRES_PASSWORD: pw}
      mail: {image: mailhog/mailhog}
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get install -y libpq-dev
        if: runner.os == 'Linux' && !startsWith(matrix.python, 'pypy')
      - run: apt-get install other
        if: ${{ matrix.python != '3.10' }}
      - run: |
          python -m pip install -U pip tox '.[cli]' "django>=5"
          echo "LATER=1" >> "$GITHUB_ENV"
      - run: coverage run --debug config -m pytest -xv --cov --cov-report xml -m 'not slow' tests
      - uses: actions/setup-python@v6
        with: {python-version: 3.9}
"""


def job(*steps):
    runs = "".join(f"- run: |\n{indent(dedent(step), '    ')}\n" for step in steps)
    return f"on: pull_request\njobs:\n  test:\n    steps:\n{indent(runs, '    ')}"


@pytest.fixture
def planned(project):
    def planned(files):
        tests = {"tests/test_a.py": "", "t/test_a.py": ""}
        folder = project({"a.py": "", "pyproject.toml": PACKAGE, **tests, **files})
        return detect(folder), "\n".join(make_plan(folder, None, None).commands)

    return planned


@pytest.mark.parametrize("saved", [MATRIX, "\ufeff" + MATRIX.replace("\n", "\r\n")])
def test_the_newest_linux_entry_of_the_test_job_is_read(planned, saved):
    found, commands = planned({CI: saved})
    assert found.test_command == "python -m pytest -q -m 'not slow' tests"
    assert (found.toolchains, found.packages) == ({"python": "3.10"}, ("libpq-dev", "libpq5"))
    assert found.env == {"MODE": "strict", "LATER": "1", "PYTHONPATH": "/workspace"}
    assert "-e '.[cli]'\nuv pip install 'django>=5'\n" in commands
    [service] = found.services
    assert (service.kind, service.port, service.host) == ("postgres", 5433, "db")
    assert service.env == {"POSTGRES_PASSWORD": "pw"}
    parts = (found.toolchains["python"], service.image, found.test_command)
    assert [*map(source_of, parts)] == [f"{CI}:23", f"{CI}:16", f"{CI}:31"]


TOX = """
    [tox]
    envlist = py{310-311}-dj{4,5,main}, lint
    [base]
    deps = shared
    [testenv]
    extras = yaml
    deps =
        {[base]deps}
        dj4: django<5
        dj5,djmain: django>=5
        !dj5: other
    setenv = MODE = {env:UNSET:strict}
    commands = {envpython} -m pytest {posargs:tests} --basetemp={envtmpdir}
    [testenv:lint]
    commands = ruff check
"""
NOX = """
    @nox.session
    def tests(session):
        session.install("-e", ".[yaml]", *MORE)
        session.run("pytest", *(session.posargs or ["tests"]))
    MORE = ["shared"]
"""
# The CI job's command, further files, the test command, and what is installed.
RUNNERS = {
    "tox": ("tox", {"tox.ini": TOX}, "python -m pytest -q tests", "install shared 'django>=5'\n"),
    "tox's TOML": (
        "uv run tox run -e py3.11",
        {"tox.toml": "[env_run_base]\ndependency_groups = ['unit']\ncommands = [['pytest', 't']]"},
        "pytest -q t",
        "--group=unit",
    ),
    "nox": ("pipx run nox", {"noxfile.py": NOX}, "pytest -q tests", "'.[yaml]'\nuv pip install sh"),
    "hatch": (
        "hatch run +py=3.11 test:all",
        {
            "hatch.toml": "[envs.test]\nfeatures = ['cli']\n"
            "scripts = {all = 'one', one = 'python -m unittest {args:-s t}'}"
        },
        "python -m unittest -s t",
        ".[cli]",
    ),
    "pdm": (
        "pdm run check",
        {"pyproject.toml": "[tool.pdm.scripts]\ncheck.composite = ['t']\nt = {cmd = 'pytest t'}"},
        "pytest -q t",
        "",
    ),
    "poe": (
        "poetry run poe test",
        {"pyproject.toml": "[tool.poe.tasks]\ntest = 'pytest t'"},
        "pytest -q t",
        "",
    ),
    "make": (
        "make check",
        {"Makefile": "RUN ?= uv run --extra cli\ncheck: unit\nunit:\n\t@$(RUN) pytest $(ARGS) t\n"},
        "pytest -q t",
        ".[cli]",
    ),
    "just": ("just test", {"justfile": "test *args:\n  pytest t {{args}}\n"}, "pytest -q t", ""),
    "a script": (
        "./ci/test.sh",
        {"ci/test.sh": 'set -e\ncd t\npython -Wall runtests.py "$@"', "t/runtests.py": ""},
        "cd t && python runtests.py",
        "",
    ),
}


@pytest.mark.parametrize(("run", "files", "test", "installed"), RUNNERS.values(), ids=RUNNERS)
def test_a_task_runner_is_followed_to_its_tests(planned, run, files, test, installed):
    found, commands = planned({CI: job(run), **files})
    assert found.test_command == test
    assert installed in commands


def test_without_ci_a_task_runner_a_dev_container_and_a_compose_file_are_read(planned):
    found, _ = planned(
        {
            "tox.ini": TOX,
            ".devcontainer.json": '{"image": "a/python:1-3.12", // ours\n}',
            "compose.yaml": "services: {cache: {image: redis:7, ports: ['${P:-6380}:6379']}}",
        }
    )
    assert (found.test_command, source_of(found.test_command)[:8]) == (
        RUNNERS["tox"][2],
        "tox.ini:",
    )
    assert (found.toolchains, found.env["MODE"]) == ({"python": "3.12"}, "strict")
    assert [(each.image, each.port) for each in found.services] == [("redis:7", 6380)]


def test_a_gitlab_job_is_read_with_what_it_extends(planned):
    pipeline = """
        variables: {POSTGRES_DB: app}
        .python:
          image: python:$VERSION-slim
          before_script: ["pip install -e .[yaml]"]
        tests:
          extends: .python
          parallel: {matrix: [{VERSION: ["3.12", "3.13"]}]}
          services: [postgres:16]
          script:
            - !reference [.python, before_script]
            - python manage.py test
    """
    found, commands = planned({".gitlab-ci.yml": pipeline})
    assert (found.test_command, found.toolchains) == ("python manage.py test", {"python": "3.13"})
    assert (found.services[0].host, found.services[0].env["POSTGRES_DB"]) == ("postgres", "app")
    assert ".[yaml]" in commands


def test_the_projects_own_workflows_and_actions_are_followed(planned):
    files = {
        CI: "on: push\njobs: {a: {uses: ./.github/workflows/_t.yml, with: {python: '3.13'}}}",
        ".github/workflows/_t.yml": """
            on: {workflow_call: {inputs: {folder: {default: t}}}}
            jobs:
              a:
                steps:
                  - {uses: ./.github/setup, with: {version: "${{ inputs.python }}"}}
                  - run: pytest ${{ inputs.folder }}
        """,
        ".github/setup/action.yml": """
            runs:
              steps: [{uses: a/setup-uv@v6, with: {python-version: "${{ inputs.version }}"}}]
        """,
    }
    found, _ = planned(files)
    assert (found.test_command, found.toolchains) == ("pytest -q t", {"python": "3.13"})


@pytest.mark.parametrize(
    ("manifest", "run", "test"),
    [
        (
            "Cargo.toml",
            "cargo test --no-run\ncargo test --lib\ncargo +stable hack test --workspace -F a -v",
            "cargo test --no-fail-fast --workspace -F a",
        ),
        ("go.mod", "go test -race -tags db $(go list ./...)", "go test -tags=db ./..."),
        ("package.json", "npm ci\nnpm run test:unit", "npm run test:unit"),
    ],
)
def test_other_languages_keep_only_what_chooses_their_tests(project, manifest, run, test):
    assert detect(project({manifest: "", CI: job(run)})).test_command == test


@pytest.mark.parametrize(
    "install",
    [
        "pip install --extra-index-url https://own.invalid/simple private",
        "PIP_INDEX_URL=${{ secrets.INDEX }} pip install private",
        "pip install --find-links dist private",
        "pip install --target private other",
        "pip install 'x; touch private' --config-settings=private ${{ secrets.private }}",
    ],
)
def test_a_name_that_may_be_private_is_not_taken_from_the_hosts_index(planned, install):
    _, commands = planned({CI: job(install, "pytest")})
    assert "private" not in commands.replace("'x; touch private'", "")


@pytest.mark.parametrize(
    ("install", "word"),
    [
        ("pip install private", "-e ./private"),
        ("pip install git+https://own.invalid/private", "git+https://own.invalid/private"),
        ("pip install -r own.txt", "-r own.txt"),
    ],
)
def test_a_package_with_a_source_is_installed_in_one_call_with_the_project(planned, install, word):
    files = {"private/pyproject.toml": "", "own.txt": "--index-url https://own.invalid/\nprivate"}
    _, commands = planned({CI: job(install, "pip install .", "pytest"), **files})
    assert commands.startswith(f"uv pip install -e . {word}\n")


OWN = "https://own.invalid/simple"
INDEXES = {
    "a flag": (f"pip install -i {OWN} .\npytest", {}),
    "a secret": ("PIP_EXTRA_INDEX_URL=${{ secrets.INDEX }} pip install .\npytest", {}),
    "pip's settings": (f"pip config set global.index-url {OWN}\npip install .\npytest", {}),
    "uv run": (f"uv run --index own={OWN} pytest", {}),
    "tox's variable": (
        "tox",
        {"tox.ini": f"[testenv]\nsetenv=PIP_INDEX_URL={OWN}\ncommands=pytest"},
    ),
    "tox's installer": (
        "tox",
        {"tox.ini": f"[testenv]\ninstall_command=pip install -i {OWN}\ncommands=pytest"},
    ),
}


@pytest.mark.parametrize(("run", "files"), INDEXES.values(), ids=INDEXES)
def test_an_index_of_the_jobs_own_must_be_the_hosts_too(project, monkeypatch, run, files):
    package = PACKAGE.replace("optional-", 'dependencies = ["private"]\noptional-')
    folder = project({"a.py": "", "pyproject.toml": package, CI: job(run), **files})
    plan = make_plan(folder, None, None)
    with pytest.raises(InputError, match=r":\d+ installs from a package index"):
        check_indexes(plan, folder, folder)
    if "secrets" not in run:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", OWN)
        check_indexes(plan, folder, folder)
    (folder / "uv.lock").touch()
    assert make_plan(folder, None, None).indexes == ()


def test_variables_that_a_makefile_or_a_sourced_file_exports_are_kept(planned):
    files = {"Makefile": "export A = 1\ntest:\n\t. ./ci/env; pytest\n", "ci/env": "export B=2"}
    found, _ = planned({CI: job("UPDATE_SNAPSHOTS=1 make test"), **files})
    assert found.env == {"A": "1", "B": "2", "PYTHONPATH": "/workspace"}


def test_a_ci_file_that_the_policy_hides_is_not_read(project):
    folder = project({"a.py": "", CI: MATRIX})
    found = detect(FolderTree(folder, lambda path: path != CI))
    assert (found.test_command, found.env) == ("pytest -q", {"PYTHONPATH": "/workspace"})


def test_scripts_that_start_each_other_come_to_an_end(planned):
    files = {"Makefile": "A = $(A)$(A)$(A)\ntest:\n\tmake test\n\tmake test $(A)\n\t./a.sh\n"}
    began = time.process_time()
    found, _ = planned({CI: job("make test"), **files, "a.sh": "./a.sh; ./a.sh; make test"})
    assert found.test_command == "pytest -q"
    assert time.process_time() - began < 20


def test_a_variable_that_doubles_and_a_workflow_that_calls_itself_come_to_an_end(planned):
    calls = "".join(f"  j{n}: {{uses: ./{CI}}}\n" for n in range(30))
    found, _ = planned(
        {
            CI: job("A=1", "A=1\n" + "A=$A$A\n" * 60 + "pytest t").replace(
                "  test:", f"{calls}  last:"
            )
        }
    )
    assert found.test_command == "pytest -q t"


def test_damaged_files_never_raise(project):
    files = {
        CI: MATRIX,
        "tox.ini": dedent(TOX),
        "noxfile.py": dedent(NOX),
        "pyproject.toml": PACKAGE,
    }
    files |= {name: text for _, more, _, _ in RUNNERS.values() for name, text in more.items()}
    files[".gitlab-ci.yml"] = "t:\n  extends: [a]\n  services:\n  - name: redis\n  script:\n  - tox"
    scraps = [
        "",
        "[]",
        "{}",
        "[[1]]",
        "{a: {}}",
        "${{",
        "${{ a[ }}",
        "''",
        "-",
        "=",
        "{",
        "\0",
        "$",
    ]
    chance = random.Random(0)
    for _ in range(400):
        lines = files[name := chance.choice(list(files))].split("\n")
        words = lines[at := chance.randrange(len(lines))].split(" ")
        words[chance.randrange(len(words)) :] = [chance.choice(scraps)]
        lines[at] = " ".join(words)
        without_ci = {} if name == CI else {CI: job(*(each[0] for each in RUNNERS.values()))}
        folder = project({"a.py": "", **files, **without_ci, name: "\n".join(lines)})
        assert make_plan(folder, None, None).env


def test_a_locale_that_the_job_names_is_generated(project):
    folder = project({"a.py": "", CI: job("LANG=de_DE.utf8 LC_TIME='x; y' LC_ALL=C pytest")})
    (layer,) = make_plan(folder, None, None).layers
    assert layer.endswith("\nlocaledef -i de_DE -f UTF-8 de_DE.UTF-8")


def test_a_program_that_an_npm_test_script_starts_is_installed(project):
    folder = project({"package.json": '{"scripts": {"test": "make test"}}'})
    assert make_plan(folder, None, None).layers[-1].startswith("# make, from Debian")


def test_tox_docker_names_a_service(planned):
    tox = "[testenv]\ndocker = db\ncommands = pytest\n[docker:db]\nimage = postgres:16\n"
    found, _ = planned({"tox.ini": f"{tox}environment =\n  POSTGRES_DB = {{env:DB:app}}\n"})
    [service] = found.services
    assert (service.image, service.env) == ("postgres:16", {"POSTGRES_DB": "app"})
    assert source_of(service.image) == "tox.ini:4"


def test_a_tox_environment_without_the_optional_parts_is_not_chosen(planned):
    tox = "[tox]\nenvlist = py311-{yaml,noyaml}\n[testenv]\nextras = yaml: yaml\ncommands = pytest"
    assert "'.[yaml]'" in planned({"tox.ini": tox})[1]


@pytest.mark.parametrize(
    ("command", "more", "taken"),
    [
        ("tox", "", True),
        ("tox -e py311,py311-tz", "", True),
        ("tox -e py311", "", False),
        ("tox", "  !tz: other\n", False),
        ("tox", "setenv = tz: MODE=other\n", False),
    ],
)
def test_a_tox_environment_that_only_adds_packages_is_preferred(planned, command, more, taken):
    tox = "[tox]\nenvlist = py311{,-tz}\n[testenv]\ncommands = pytest\ndeps =\n  tz: pytz\n"
    assert ("pytz" in planned({CI: job(command), "tox.ini": tox + more})[1]) == taken


@pytest.mark.parametrize(("toolchain", "older"), [("stable", False), ("1.90", True)])
def test_only_an_older_compiler_gets_older_crates(project, toolchain, older):
    folder = project({"Cargo.toml": "", "rust-toolchain": toolchain})
    assert ("=fallback" in make_plan(folder, None, None).commands[0]) == older


@pytest.mark.parametrize(("install", "guessed"), [("pytest", False), ("wheel", True)])
def test_development_requirements_are_not_added_to_a_jobs_own(planned, install, guessed):
    _, commands = planned(
        {CI: job(f"pip install {install}", "pytest"), "requirements-dev.txt": "a"}
    )
    assert ("requirements-dev.txt" in commands) == guessed


def test_a_nox_session_has_its_own_variables(planned):
    session = "def {}(s):\n    deps = ['for-{}']\n    s.install(*deps)\n    s.run('pytest')\n"
    noxfile = session.format("tests", "tests") + session.format("docs", "docs")
    assert "uv pip install for-tests\n" in planned({"noxfile.py": noxfile})[1]
