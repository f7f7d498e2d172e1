"""Detecting a Python project's import paths and test command."""

import posixpath
import re
import sys

from sandbox.environment.manifests import Manifests, strings, table

_PACKAGE_DIR = r"""package_dir\s*=\s*\{\s*["']{2}\s*:\s*["'](.+?)["']"""


def python_path(files: Manifests, in_ci: str) -> dict[str, str]:
    """PYTHONPATH, with the project's folders that its CI job names too."""
    named = (
        posixpath.relpath(posixpath.join("/workspace", each), "/workspace")
        for each in in_ci.split(":")
        if each
    )
    roots = dict.fromkeys([*(root for root in named if ".." not in root), *import_roots(files)])
    # PYTHONPATH comes before the standard library, so a `random.py` there would break pytest.
    safe = [root for root in roots if not _hides_standard_library(files, root)]
    path = ":".join(f"/workspace/{root}".removesuffix("/.") for root in safe)
    return {"PYTHONPATH": path} if path else {}


def python_test(files: Manifests) -> str:
    """The test command of a project that names none."""
    settings = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
    set_for_django = any("DJANGO_SETTINGS_MODULE" in files.peek(name) for name in settings)
    if not set_for_django and not files.is_file("conftest.py"):
        if "DJANGO_SETTINGS_MODULE" in files.peek("manage.py"):
            return "python manage.py test"
        for script in ("runtests.py", "tests/runtests.py"):
            if "django" in files.peek(script):
                return f"python {script}"
    names = [name for folder in (".", "tests", "test") for name in files.names(folder)]
    if not any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in names):
        for lone in ("tests.py", "test.py", "tests/tests.py"):  # pytest would not look there
            if files.is_file(lone):
                return f"pytest -q {lone}"
    return "pytest -q"


def with_static_files(command: str, files: Manifests) -> str:
    """Django's manifest storage fails on every page until the static files are collected."""
    if not command.startswith("python manage.py test"):
        return command
    settings = (path for path in files.walk(depth=3) if re.search(r"settings.*\.py$", path))
    if any(re.search(r"Manifest\w*Storage", files.peek(path)) for path in settings):
        return f"python manage.py collectstatic --noinput -v0; {command}"
    return command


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
