"""The detected command runs all that the project's main CI jobs run, and changes no expectation."""

import json

import pytest

from sandbox.environment import detect

TREE = {"a.py": "", "tests/a/test_a.py": "", "tests/b/test_b.py": "", "more/test_c.py": ""}


def workflow(jobs):
    """A job is its script, or that and its matrix."""

    def job(script, matrix=None):
        return {"steps": [{"run": script}], "strategy": {"matrix": matrix or {}}}

    jobs = {
        name: job(*each) if isinstance(each, tuple) else job(each) for name, each in jobs.items()
    }
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": jobs})}


CASES = {
    "steps": ({"test": "pytest tests\npytest more"}, "pytest -q tests more"),
    "jobs": ({"test": "pytest tests", "other": "python -m pytest more/"}, "pytest -q tests more"),
    "a matrix": (
        {
            "test": (
                "pytest ${{ matrix.part }}",
                {"py": ["3.10", "3.11"], "part": ["tests", "more"]},
            )
        },
        "pytest -q tests more",
    ),
    "a part beside the whole": ({"test": "pytest more", "all": "pytest"}, "pytest -q"),
    "a part whose neighbour no job names": ({"test": "pytest tests/a"}, "pytest -q tests"),
    "one test": ({"test": "pytest more/test_c.py::test_one"}, "pytest -q more"),
    "a part that is not known": ({"test": "pytest more tests/$PART"}, "pytest -q"),
    "a part that is not there": ({"test": "pytest build/tests"}, "pytest -q"),
    "markers": ({"test": "pytest -m a", "rest": "pytest -m 'not a'"}, "pytest -q"),
    "a filter that all have": (
        {"test": "pytest -k 'not a' -m 'not b'\npytest -m 'not b'"},
        "pytest -q -m 'not b'",
    ),
    "a filter that picks a few": ({"test": "pytest -k smoke"}, "pytest -q"),
    "discovery": (
        {"test": "python -m unittest discover -s more -v"},
        "python -m unittest discover -s more",
    ),
    "a job aside": ({"test": "pytest tests", "benchmarks": "pytest more"}, "pytest -q tests"),
    "only a job aside": ({"benchmarks": "pytest more -m slow"}, "pytest -q"),
    "folders": ({"test": "cd tests; pytest", "rest": "cd more; pytest"}, "pytest -q"),
    "labels": (
        {"test": "python manage.py test tests.a --tag x --parallel 4 -f --settings=s"},
        "python manage.py test --settings=s tests",
    ),
    "shards and updates": (
        {"test": "pytest --snapshot-update --lf --sw --test-group 1 -W error --own --regen tests/"},
        "pytest -q -W error --own",
    ),
    "pytest's variables": (
        {"test": "PYTEST_ADDOPTS='-x --doctest-modules' PYTEST_PLUGINS=a pytest"},
        "pytest -q --doctest-modules -pa",
    ),
}


@pytest.mark.parametrize(("jobs", "command"), CASES.values(), ids=CASES)
def test_python(project, jobs, command):
    options = {"conftest.py": "addoption('--own'); addoption('--regen')"}
    assert detect(project(TREE | options | workflow(jobs))).test_command == command


def test_a_folder_that_is_named_as_aside_may_be_left_out(project):
    tree = {"tests/unit/test_a.py": "", "tests/integration/test_a.py": ""}
    found = detect(project(tree | workflow({"test": "pytest tests/unit"})))
    assert found.test_command == "pytest -q tests/unit"


@pytest.mark.parametrize(
    ("manifest", "first", "second", "command"),
    [
        (
            "Cargo.toml",
            "cargo test -p a",
            "cargo test -p b",
            "cargo test --no-fail-fast --workspace",
        ),
        ("Cargo.toml", "cargo test --lib", "cargo test --tests", "cargo test --no-fail-fast"),
        ("go.mod", "go test -short -tags= ./a", "go test ./b", "go test ./..."),
        ("package.json", "npm run test:a", "npm run test:b", "npm run test:a && npm run test:b"),
    ],
)
def test_other_languages(project, manifest, first, second, command):
    files = {manifest: ""} | workflow({"test": first, "rest": second})
    assert detect(project(files)).test_command == command


def test_a_tox_environment_is_found_by_the_factors_that_are_known(project):
    settings = """
        [tox]
        envlist = 3.1{0-2}-{tests,mypy}
        [testenv]
        commands =
            tests: pytest tests
            mypy: mypy
    """
    files = TREE | {"tox.ini": settings} | workflow({"test": "tox -e $PY-mypy\ntox -e $PY-tests"})
    assert detect(project(files)).test_command == "pytest -q tests"
