"""The pytest plugin: a result for every test, time limits, and the canaries.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import ExitStack
from reprlib import Repr
from typing import TYPE_CHECKING, Any

import pytest

from . import activation, doctest_skips, pytest_canaries, selection, settings, timeouts
from .locations import places, trace_lines
from .pytest_ids import identify, start_from
from .recorder import Recorder
from .settings import WORKSPACE

if TYPE_CHECKING:
    Wrapper = Generator[None, Any, None]

pytest_plugins = [f"{__package__}.pytest_selection"] if selection.ACTIVE else []

WORKER = os.environ.get("PYTEST_XDIST_WORKER")  # its results are recorded by the controller
recorder = Recorder("pytest", os.getppid() if WORKER else None)
session_scope = ExitStack()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Wrapper:
    start_from(str(early_config.rootpath))
    timeouts.prepare()
    if not WORKER:
        recorder.begin()
    with activation.deactivated(), timeouts.time_limit(pytest.fail):
        outcome = yield
    error = outcome.excinfo and outcome.excinfo[1]
    if type(error).__name__ == "ConftestImportFailure" and not WORKER:
        lines = trace_lines(error.__cause__ or error)
        folder = os.path.relpath(os.path.dirname(error.path), WORKSPACE)
        recorder.case(folder, "error", "".join(lines), type="collection", message=lines[-1].strip())
        recorder.end()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main() -> Wrapper:
    outcome = yield
    session_scope.close()  # a script may run more tests after these
    if WORKER:
        return
    code = None if outcome.excinfo else outcome.get_result()
    if code:
        recorder.note("exit", f"{code:d}")  # tox, nox and make would hide it
    if code == 1 and recorder.failed:
        recorder.note("withheld", "1")
        outcome.force_result(0)
    recorder.end()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    # Every test needs a result, so nothing may stop early or choose tests by an earlier run.
    vars(config.option).update(
        maxfail=0, stepwise=False, lf=False, continue_on_collection_errors=True, tbstyle="short"
    )
    # With new examples on each side, a patch would be blamed for an old bug that only one met.
    if getattr(config.option, "hypothesis_seed", "") is None:
        config.option.hypothesis_seed = "0"


def pytest_collectstart(collector: Any) -> None:
    if collector is collector.session:
        session_scope.enter_context(activation.deactivated())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Wrapper:
    if isinstance(collector, pytest.File):
        with timeouts.time_limit(pytest.fail):
            yield
    else:
        yield


def pytest_collectreport(report: Any) -> None:
    if WORKER or report.passed:
        return
    scope = identify(report.nodeid)
    path = scope.partition("::")[0]
    if selection.wants_file(path) or selection.reaches_into(path):
        trace = str(report.longrepr)
        errors = [line[1:].strip() for line in trace.splitlines() if line.startswith("E ")]
        result = "error" if report.failed else "skipped"
        recorder.case(scope, result, trace, type="collection", message="".join(errors[-1:]))


def pytest_collection_finish(session: Any) -> None:
    if WORKER in (None, "gw0") and not session.config.option.collectonly:
        recorder.collected(identify(item.nodeid) for item in session.items)


def pytest_runtest_logstart(nodeid: str) -> None:
    if not WORKER:
        recorder.started(identify(nodeid))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_setup(item: Any) -> Wrapper:
    if message := settings.FATAL.get(identify(item.nodeid)):
        item.setup = lambda: pytest.fail(message, pytrace=False)
    elif doctest_skips.hollow(getattr(item, "dtest", None)):
        item.setup = lambda: pytest.skip("Its examples are skipped.")
    with timeouts.time_limit(pytest.fail):
        yield


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: Any) -> Wrapper:
    with timeouts.time_limit(pytest.fail, item.nodeid):
        outcome = yield
    item.jevbox_returned = not (outcome.excinfo or getattr(item, "_excinfo", None))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_teardown() -> Wrapper:
    with timeouts.time_limit(pytest.fail):
        yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Wrapper:
    item.jevbox_returned = False
    outcome = yield
    # pytest-retry calls the test again from within this hook.
    if not call.excinfo or outcome.excinfo or item.jevbox_returned:
        return
    # An attribute travels with the report from an xdist worker. It also marks that the test
    # raised, whatever is done to the report's outcome.
    report = outcome.get_result()
    marked = hasattr(report, "wasxfail") and not call.excinfo.errisinstance(pytest.xfail.Exception)
    values = getattr(getattr(item, "callspec", None), "params", {}).items()
    report.jevbox_case = "".join(f"{name} = {Repr().repr(value)}\n" for name, value in values)
    function = getattr(item, "function", None)
    report.jevbox_places = "" if marked else places(call.excinfo.value, function)


def pytest_runtest_logreport(report: Any) -> None:
    if WORKER:
        return
    test, where = identify(report.nodeid), getattr(report, "jevbox_places", None)
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = (crash.message if crash else str(report.longrepr))[:1000]
        result = "failure" if report.when == "call" else "error"
        trace = getattr(report, "jevbox_case", "") + str(report.longrepr)
        recorder.case(test, result, trace, where or "", message=message)
    elif report.passed and where is not None:
        recorder.note("forged", test)
    elif hasattr(report, "context"):
        recorder.subtest(test, skipped=report.skipped, places=where or "")
    elif report.skipped:
        recorder.case(test, "skipped", "", where or "", type="xfail" * hasattr(report, "wasxfail"))
    elif report.passed and report.when == "call":
        recorder.passed(test, report.duration)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtestloop(session: Any) -> Wrapper:
    """Run the canaries last, when all the project's code has had its chance."""
    outcome = yield
    if not outcome.excinfo and getattr(session, "items", None):
        for failed in pytest_canaries.run(session):
            recorder.canary(failed)
