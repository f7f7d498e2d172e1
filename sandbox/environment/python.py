"""Detecting a Python project's import paths and test command."""

import re
import sys

from sandbox.environment.manifests import Manifests, strings, table
from sandbox.environment.project import Project

_PACKAGE_DIR = r"""package_dir\s*=\s*\{\s*["']{2}\s*:\s*["'](.+?)["']"""


def python_project(files: Manifests) -> Project:
    # PYTHONPATH comes before the standard library, so a `random.py` there would break pytest.
    safe = [root for root in import_roots(files) if not _hides_standard_library(files, root)]
    path = ":".join(f"/workspace/{root}".removesuffix("/.") for root in safe)
    return Project("python", _test_command(files), {"PYTHONPATH": path} if path else {})


def _test_command(files: Manifests) -> str:
    names = [name for folder in (".", "tests", "test") for name in files.names(folder)]
    if not any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in names):
        for lone in ("tests.py", "test.py", "tests/tests.py"):  # pytest would not look there
            if files.is_file(lone):
                return f"pytest -q {lone}"
    return "pytest -q"


def import_roots(files: Manifests) -> list[str]:
    """The folders that hold the project's top-level packages. The last is its root."""
    tool = table(files.toml("pyproject.toml"), "tool")
    packages = table(tool, "poetry").get("packages")
    named = [
        table(tool, "setuptools", "package-dir").get(""),
        *strings(table(tool, "setuptools", "packages", "find").get("where")),
        table(tool, "maturin").get("python-source"),
        *(table(entry).get("from") for entry in (packages if isinstance(packages, list) else ())),
        *strings(table(files.ini("setup.cfg"), "options.packages.find").get("where")),
        *re.findall(_PACKAGE_DIR, files.text("setup.py")),
        None if files.is_file("src/__init__.py") else "src",
    ]
    roots = [root.strip("/") for root in named if isinstance(root, str) and ":" not in root]
    return list(dict.fromkeys([*(r for r in roots if ".." not in r and files.names(r)), "."]))


def _hides_standard_library(files: Manifests, root: str) -> bool:
    return any(
        name.endswith(".py") or files.is_file(f"{root}/{name}/__init__.py")
        for name in files.names(root)
        if name.removesuffix(".py") in sys.stdlib_module_names
    )
