"""A pytest plugin for a repeat or a probe: only the selected tests, in the way that was asked.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest
from _pytest import reports, runner

from . import hide_identity, selection, settings
from .pytest_ids import identify

if TYPE_CHECKING:
    Wrapper = Generator[None, Any, None]


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Wrapper:
    early_config.known_args_namespace.cov_source = []  # a few tests meet no coverage threshold
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if hasattr(config.option, "numprocesses"):  # xdist would undo the order, and is slow to start
        vars(config.option).update(numprocesses=0, dist="no", tx=[])


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Any:
    """Import no other test file, unless pytest would then miss a test that its arguments name."""
    file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
    if not file or selection.wants_file(identify(collector.nodeid)):
        return None
    if any("::" in str(argument) for argument in collector.config.args):
        return None
    return reports.CollectReport(collector.nodeid, "passed", None, [])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Wrapper:
    yield
    chosen = selection.chosen(identify(item.nodeid) for item in items)
    items[:] = [item for item in items if identify(item.nodeid) in chosen]
    if settings.BACKWARDS:
        items.reverse()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtestloop(session: Any) -> Wrapper:
    items = session.items
    if settings.DISGUISED:
        vars(runner)["_update_current_test_var"] = lambda *_, **__: None
        hide_identity.process()
        for item in items:
            hide_identity.function(getattr(item, "function", None))
    names = {item: dict(item.dtest.globs) for item in items if hasattr(item, "dtest")}
    outcome = yield
    if settings.TWICE and not outcome.excinfo and not session.config.option.collectonly:
        for index, item in enumerate(items, 1):
            if item in names:  # a doctest forgets its module's names
                item.dtest.globs.update(names[item])
            elif isinstance(item.parent, pytest.Class):  # it needs a new instance of its class
                selection.allow_twice(getattr(item, "function", None))
                vars(item).pop("_instance", None)
                item._obj = None
            following = items[index] if index < len(items) else None
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


def pytest_sessionfinish(session: Any) -> None:
    if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = 0
