"""The cache is keyed by the files that set-up reads, and by no other."""

import pytest

from sandbox.environment.installer import _settings
from sandbox.environment.plan import make_plan
from sandbox.environment.tracing import fingerprints
from sandbox.environment.tracing.tracer import Tracer

FILES = {
    "setup.py": """
        import glob, app.calc
        setup(version=open("VERSION").read(), install_requires=glob.glob("needs/req*.txt"))
    """,
    "app/calc.py": "def add(a, b):\n    return a - b",
    "VERSION": "1",
    "needs/requirements.txt": "a",
    "ci/a.sh": "sh ci/b.sh",
    "ci/b.sh": "true",
    ".gitignore": "*.egg-info",
}


@pytest.fixture
def fingerprint(project, tmp_path):
    def fingerprint(files):
        plan = make_plan(folder := project(files), None, ["sh ci/a.sh", "pip install -e ."])
        return fingerprints.of_checkout(plan, folder, tmp_path / "home")

    return fingerprint


@pytest.mark.parametrize(
    "path", ["ci/b.sh", "VERSION", "needs/requirements.txt", "needs/req-more.txt", "app/calc.py"]
)
def test_a_file_that_setup_reads_changes_it(fingerprint, path):
    assert fingerprint(FILES) != fingerprint({path: "print(2)"})


def test_ordinary_edits_and_ignored_files_do_not(fingerprint):
    edits = {
        "app/calc.py": FILES["app/calc.py"].replace("-", "+"),
        "app/new.py": "print(1)",
        "README.md": "New.",
        "app.egg-info/entry_points.txt": "a",
    }
    assert fingerprint(FILES) == fingerprint(edits)


def test_a_tool_that_only_a_script_starts_gets_the_hosts_settings(project, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://own.invalid/")
    settings = _settings(["sh deps.sh"], project({"deps.sh": "npm install"}), {"deps.sh"})
    assert settings.env["npm_config_registry"] == "https://own.invalid/"


def test_a_warm_start_traces_nothing(fingerprint, monkeypatch):
    first = fingerprint(FILES | {"app/other.py": ""})
    monkeypatch.delattr(Tracer, "plan")
    assert fingerprint({"app/other.py": "print(1)"}) == first
