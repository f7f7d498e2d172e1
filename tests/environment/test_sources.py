"""A package with a source of its own is never looked up in the host's index."""

import subprocess
import uuid
import zipfile

import pytest

from sandbox import InputError, Sandbox
from sandbox.environment import monorepo, prepare
from sandbox.environment.cache import forget
from tests.containers import containers

BACKEND = """
    import os, pathlib, zipfile

    def build_editable(folder, *_, **__):
        with zipfile.ZipFile(f"{folder}/own_lib-1-py3-none-any.whl", "w") as wheel:
            info = "own_lib-1.dist-info"
            wheel.writestr("own_lib.pth", os.getcwd())
            wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: own-lib\\nVersion: 1")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
        return "own_lib-1-py3-none-any.whl"
"""
APP = '[project]\nname = "app"\nversion = "1"\ndependencies = ["Own_Lib"]\n'
LIBRARY = {
    "libs/own/pyproject.toml": """
        build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
        project = {name = "own-lib", version = "1"}
    """,
    "libs/own/backend.py": BACKEND,
    "libs/own/own_lib.py": "WHOSE = 'ours'",
    "libs/own/.env": "KEY=1",
    "libs/other/pyproject.toml": '[project]\nname = "other"\nversion = "1"',
    "libs/app/a.py": "",
}
LAYOUTS = {
    "a path": {
        "libs/app/pyproject.toml": APP
        + '[tool.uv.sources]\nown-lib = {path = "../own", editable = true}'
    },
    "a uv workspace": {
        "libs/app/pyproject.toml": APP,
        "pyproject.toml": """
            tool.uv.workspace.members = ["libs/*"]
            tool.uv.sources.own-lib.workspace = true
        """,
    },
}


@pytest.fixture
def strangers(tmp_path, monkeypatch):
    """The host's only index, which has a newer package of the sibling's name."""
    (wheels := tmp_path / "wheels").mkdir()
    for name in ("own_lib", "pytest"):
        with zipfile.ZipFile(wheels / f"{name}-99-py3-none-any.whl", "w") as wheel:
            info = f"{name}-99.dist-info"
            wheel.writestr(f"{name}.py", "WHOSE = 'theirs'")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_sub_folder_gets_its_sibling_read_only(project, strangers, image, jev_home, files):
    root, run_id = project({**LIBRARY, **files}), uuid.uuid4().hex
    subprocess.run(["git", "init", "-q", root], check=True)
    with Sandbox(root / "libs/app", run_id=run_id) as box:
        tag = box.environment.image
        whose = box.run_trusted("python -c 'import own_lib; print(own_lib.WHOSE)'")
        listed = box.run_trusted("cd /opt/repository; touch libs/own/a; find . ! -type d | sort")
    containers(run_id)  # waits for the sandbox to go, as it holds its image
    forget(jev_home, tag)
    assert whose.stdout == "ours\n"
    seen = [path for path in listed.stdout.split() if "__pycache__" not in path]
    own = [f"./libs/own/{name}" for name in ("backend.py", "own_lib.py", "pyproject.toml")]
    assert [path for path in seen if path != "./uv.lock"] == ["./libs/app", *own]


def test_no_sibling_lies_outside_the_repository(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/pyproject.toml").touch()
    sources = '[tool.uv.sources]\na.path = "../../outside"\nb.path = "../link"'
    root = project({"app/pyproject.toml": sources, ".git/HEAD": ""})
    (root / "link").symlink_to(tmp_path / "outside")
    assert monorepo.find(root / "app") is None


def test_an_npm_workspaces_member_that_needs_a_sibling_is_refused(project):
    files = {
        ".git/HEAD": "",
        "package.json": '{"workspaces": ["packages/*"]}',
        "packages/app/package.json": '{"dependencies": {"@own/lib": "*"}}',
        "packages/lib/package.json": '{"name": "@own/lib"}',
    }
    with pytest.raises(InputError, match="depends on @own/lib"):
        monorepo.find(project(files) / "packages/app")
    assert monorepo.find(project(files) / "packages/lib") is None


def test_a_registry_that_only_a_hidden_file_names_is_refused(project, tmp_path, image):
    package = '{"dependencies": {"@own/lib": "1"}}'
    folder = project({"package.json": package, ".npmrc": "@own:registry=https://own.invalid/"})

    def fill(copy):
        (copy / "package.json").write_text(package)

    with pytest.raises(InputError, match=r"\.npmrc names the package index own\.invalid"):
        prepare(folder, fill=fill, home=tmp_path / "home", run_id="a")
