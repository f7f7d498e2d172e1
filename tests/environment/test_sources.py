"""A package with a source of its own is never looked up in the host's index."""

import pytest

from sandbox import InputError
from sandbox.environment import prepare
from sandbox.environment.plan import make_plan
from sandbox.environment.sources import APPLY

URL = "https://own.invalid/simple"
PROJECT = '[project]\nname = "app"\ndependencies = ["Own_Lib>=2"]\n'
UV_INDEX = f'[[tool.uv.index]]\nname = "own"\nurl = "{URL}"\n'
POETRY = f'[[tool.poetry.source]]\nname = "own"\nurl = "{URL}"\n'
UV_SOURCE = PROJECT + "[tool.uv.sources]\nown-lib = "
POETRY_SOURCE = '[tool.poetry.dependencies]\nown-lib = {version = ">=2", source = "own"}\n'
FROM_OWN = f"PIP_INDEX_URL={URL} PIP_EXTRA_INDEX_URL= "
LIBRARY = {"libs/own/pyproject.toml": '[project]\nname = "own-lib"'}
LOCKED = f'[[package]]\nname = "own-lib"\nversion = "3"\nsource = {{ registry = "{URL}" }}'

# pyproject.toml, other files, and what one of the commands must hold.
HONOURED = {
    "uv's index": (f'{UV_SOURCE}{{index = "own"}}\n{UV_INDEX}explicit = true', {}, FROM_OWN),
    "Poetry's source": (f'{POETRY_SOURCE}{POETRY}priority = "explicit"', {}, "'own-lib>=2'"),
    "Poetry's only index": (PROJECT + POETRY, {}, f"sources.txt {FROM_OWN}"),
    "uv's default index": (PROJECT, {"uv.toml": f'index-url = "{URL}"'}, f"sources.txt {FROM_OWN}"),
    "a lock file's choice": (PROJECT + UV_INDEX, {"uv.lock": LOCKED}, "own-lib==3 ||"),
    "Poetry's lock file": (
        f'{PROJECT}{POETRY}priority = "supplemental"',
        {
            "poetry.lock": LOCKED.partition("source")[0]
            + f'[package.source]\ntype = "legacy"\nurl = "{URL}"'
        },
        "own-lib==3 ||",
    ),
    "a repository": (
        UV_SOURCE + '{git = "https://own.invalid/r", tag = "v1"}',
        {},
        "own-lib @ git+https://own.invalid/r@v1",
    ),
    "a folder": (UV_SOURCE + '{path = "libs/own"}', LIBRARY, "@ file:///workspace/libs/own"),
    "a workspace's member": (
        UV_SOURCE + '{workspace = true}\n[tool.uv.workspace]\nmembers = ["libs/*"]',
        LIBRARY,
        "own-lib @ file:///workspace/libs/own",
    ),
    "the source that a local package names": (
        UV_SOURCE + '{path = "libs/own"}',
        {"libs/own/pyproject.toml": f'tool.uv.sources.more.index = "own"\n{UV_INDEX}'},
        FROM_OWN,
    ),
    "a package that may not be needed": (
        PROJECT + '[tool.uv.sources]\ndocs = {path = "../docs"}',
        {},
        "'docs<0'",
    ),
}
REFUSED = {
    "a folder outside": (UV_SOURCE + '{path = "../own"}', "cannot get own-lib"),
    "a workspace's root outside": (UV_SOURCE + "{workspace = true}", "cannot get own-lib"),
    "an undefined index": (POETRY_SOURCE, "cannot get own-lib"),
    "uv's extra index": (PROJECT + UV_INDEX, "which one has own-lib"),
    "Poetry's extra index": (f'{PROJECT}{POETRY}priority = "supplemental"', "more than one"),
    "PDM's extra index": (PROJECT + POETRY.replace("poetry", "pdm"), "more than one"),
}


@pytest.mark.parametrize(("pyproject", "files", "text"), HONOURED.values(), ids=HONOURED)
def test_a_named_source_is_honoured(project, pyproject, files, text):
    plan = make_plan(project({"a.py": "", "pyproject.toml": pyproject, **files}), None, None)
    assert text in "\n".join(plan.commands)
    assert plan.commands[-1].startswith(APPLY)


@pytest.mark.parametrize(("pyproject", "said"), REFUSED.values(), ids=REFUSED)
def test_a_source_that_pip_cannot_be_held_to_is_refused(project, tmp_path, pyproject, said):
    folder = project({"a.py": "", "pyproject.toml": pyproject})

    def fill(copy):
        (copy / "pyproject.toml").write_text(pyproject)

    with pytest.raises(InputError, match=said):
        prepare(folder, fill=fill, home=tmp_path / "home", run_id="a")
    assert not make_plan(folder, None, ["uv sync"]).refusal


def test_a_registry_that_only_a_hidden_file_names_is_refused(project, tmp_path, image):
    package = '{"dependencies": {"@own/lib": "1"}}'
    folder = project({"package.json": package, ".npmrc": "@own:registry=https://own.invalid/"})

    def fill(copy):
        (copy / "package.json").write_text(package)

    with pytest.raises(InputError, match=r"\.npmrc names the package index own\.invalid"):
        prepare(folder, fill=fill, home=tmp_path / "home", run_id="a")
