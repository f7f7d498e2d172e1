"""Planted as `sitecustomize`: keeps workspace files from posing as pytest, and loads the plugin."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

FOLDER = __file__.rpartition("/")[0]
PLUGIN = FOLDER.rpartition("/")[2] + ".pytest_report"
RUNNER = ("pytest", "_pytest", "pluggy", "iniconfig", "sitecustomize")
# A project that is itself one of these must be tested as staged.
OWN = os.environ.get("JEV_OWN_MODULES", "").split()


def _outside_workspace(entry: str) -> bool:
    real = os.path.realpath(entry) + "/"
    return not real.startswith("/workspace/") or "/site-packages/" in real


class RunnerFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "_pytest" and sys.modules["jev_shim"].on_duty():
            plugins = os.environ.get("PYTEST_PLUGINS", "").split(",")
            os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, dict.fromkeys([*plugins, PLUGIN])))
        if name not in RUNNER:
            return None
        entries = [e for e in sys.path if e != FOLDER and (name in OWN or _outside_workspace(e))]
        spec = PathFinder.find_spec(name, entries)
        if spec is None and name not in OWN and name != "sitecustomize":
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def _install() -> None:
    on_duty = __import__("jev_shim").on_duty()
    sys.meta_path.insert(0, RunnerFinder)
    hidden = RunnerFinder.find_spec("sitecustomize")  # the image's own, which this file hides
    if hidden and hidden.loader:
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))
    if on_duty and os.path.exists(f"{FOLDER}/jev_linters.py"):
        __import__("jev_linters").intercept()


if __name__ == "sitecustomize":
    _install()
