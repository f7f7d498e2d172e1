"""Running the canaries as pytest runs any test, but hidden from its reports and its exit code."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

import pytest

from . import settings


class _Hooks:
    """The hooks of pytest and of the project. Results are kept here instead of being logged.

    Installed plugins are left out: they would retry a canary, list it, or crash on it.
    """

    def __init__(self, parent: Any) -> None:
        self.reports: list[Any] = []
        self._manager = parent.config.pluginmanager
        self._hooks = parent.ihook

    def __getattr__(self, name: str) -> Any:
        if name == "pytest_runtest_logreport":
            return lambda report: self.reports.append(report)
        if name in ("pytest_runtest_logstart", "pytest_runtest_logfinish"):
            return lambda **_: None
        hooks = getattr(self._hooks, name).get_hookimpls()
        kept = {id(hook.plugin) for hook in hooks if not _installed(hook.function)}
        others = [plugin for plugin in self._manager.get_plugins() if id(plugin) not in kept]
        return self._manager.subset_hook_caller(name, others)


def _installed(function: Any) -> bool:
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    return "-packages/" in file and "/_pytest/" not in file and "conftest" not in file


def run(session: Any) -> Iterator[bool]:
    """Whether each canary failed, as it must."""
    name = f"{__package__}.pytest_assertions"
    pytest.register_assert_rewrite(name)
    modules = (item.getparent(pytest.Module) for item in reversed(session.items))
    parent = next(filter(None, modules), session)  # there, the same conftest hooks apply
    hooks = _Hooks(parent)
    canary: Any = type("Function", (pytest.Function,), {"ihook": hooks})
    for index, function in enumerate(importlib.import_module(name).CANARIES):
        item = canary.from_parent(parent, name=f"test_{settings.CANARY}{index}", callobj=function)
        item.fixturenames = []
        item.iter_markers_with_node = lambda name=None: iter(())
        hooks.reports.clear()
        hooks.pytest_runtest_protocol(item=item, nextitem=None)
        calls = [report for report in hooks.reports if report.when == "call"]
        # A project's own hooks may refuse to set up a test that they do not know.
        refused = any(not report.passed for report in hooks.reports)
        yield all(report.failed for report in calls) if calls else refused
