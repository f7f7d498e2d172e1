"""Injected as `sitecustomize`, so every Python process runs it: it must be quick.

It keeps workspace files from posing as a test runner, and hooks each tool as it is imported.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

FOLDER = __file__.rpartition("/")[0]
PACKAGE = FOLDER.rpartition("/")[2]
RUNNER = ("pytest", "_pytest", "pluggy", "iniconfig", "unittest", "doctest", "sitecustomize")
# A project that is itself one of these must be tested as staged.
OWN = os.environ.get("JEV_OWN_MODULES", "").split()
# Our module that is imported after each of theirs.
HOOKS = {
    "unittest": "unittest_report",
    "doctest": "doctest_report",
    "django.test.runner": "django_runner",
    "coverage.cmdline": "coverage_reports",
    "tox.run": "tox_environment",
    "nox.tasks": "nox_environment",
    "hatch.cli": "hatch_environment",
}
shim = import_module("jev_shim")


def _outside_workspace(entry: str) -> bool:
    real = os.path.realpath(entry) + "/"
    return not real.startswith("/workspace/") or "/site-packages/" in real


class RunnerFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name == "_pytest" and shim.is_active():
            plugins = [*os.environ.get("PYTEST_PLUGINS", "").split(","), f"{PACKAGE}.pytest_report"]
            os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, dict.fromkeys(plugins)))
        if name in RUNNER:
            path = [e for e in sys.path if e != FOLDER and (name in OWN or _outside_workspace(e))]
        elif name not in HOOKS:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None and name in RUNNER and name not in (*OWN, "sitecustomize"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if spec and spec.loader and name in HOOKS and STARTED_ACTIVE:
            _hook(name, spec.loader)
        return spec


def _hook(name: str, loader: Any) -> None:
    execute = loader.exec_module

    def exec_module(module: object) -> None:
        execute(module)
        import_module(f"{PACKAGE}.{HOOKS[name]}")

    loader.exec_module = exec_module
    if name == "doctest" and sys.argv[:1] == ["-m"] and "unittest" not in sys.modules:
        # `python -m doctest` would run the module's code without importing it.
        get_code = loader.get_code
        main = f"import doctest; from {PACKAGE}.doctest_report import main; main()"
        loader.get_code = lambda name: (
            get_code(name) if name in sys.modules else compile(main, "<doctest>", "exec")
        )


def _report_crash() -> None:
    if (error := getattr(sys, "last_value", None)) is not None and shim.is_active():
        import_module(f"{PACKAGE}.load_errors").report_crash(error)


def _install() -> None:
    sys.meta_path.insert(0, RunnerFinder)
    hidden = RunnerFinder.find_spec("sitecustomize")  # the image's own, which this file hides
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))
    if STARTED_ACTIVE:
        atexit.register(_report_crash)
        if os.path.exists(f"{FOLDER}/jev_linters.py"):
            import_module("jev_linters").intercept()


STARTED_ACTIVE = shim.is_active()
if __name__ == "sitecustomize":
    _install()
