"""The pytest plugin: a JUnit report written as the tests run, time limits, and the canaries.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import importlib
import json
import os
import posixpath
import reprlib
import sys
import traceback
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, SubElement, tostring

import pytest
from _pytest import runner

if TYPE_CHECKING:
    Wrapper = Generator[None, Any, None]

FOLDER = Path(__file__).parent
WORKSPACE = "/workspace/"
SETTINGS = json.loads((FOLDER / "settings.json").read_text())
REPORT = os.open(FOLDER / "reports/pytest.xml", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
AROUND_TESTS = max(SETTINGS["seconds"], 30)  # imports and fixtures may be slower than any test
FEW_HANGS = 3
PROCESS = os.getpid()
WORKER = "PYTEST_XDIST_WORKER" in os.environ  # its results reach the report through the controller
alarm = importlib.import_module(f"{__name__}_alarm")
shadows = importlib.import_module(f"{__name__}_shadows")

root = "."
hung: set[str] = set()


def _write(text: str) -> None:
    if os.getpid() == PROCESS:  # not from the child of a test that forks
        os.write(REPORT, text.encode("utf-8", "backslashreplace") + b"\n")


def _note(name: str, value: str) -> None:
    _write(tostring(Element("property", name=name, value=value), "unicode"))


def _case(
    test: str, result: str | None = None, trace: str = "", places: str = "", time: float = 0,
    **details: str,
) -> None:  # fmt: skip
    case = Element("testcase", name=test, time=f"{time:.3f}", places=places)
    if result:
        kept = trace if len(trace) < 8000 else f"{trace[:2000]}\n[...]\n{trace[-6000:]}"
        SubElement(case, result, details).text = kept
    _write(tostring(case, "unicode"))


def _id(nodeid: str) -> str:
    """The node id as seen from the workspace's root, wherever pytest's own root is."""
    path, separator, rest = nodeid.partition("::")
    return posixpath.normpath(posixpath.join(root, path)) + separator + rest


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Wrapper:
    global root
    root = os.path.relpath(early_config.rootpath, WORKSPACE)
    alarm.prepare()
    if not WORKER:
        _write("<testsuite>")
    with alarm.time_limit(AROUND_TESTS):
        outcome = yield
    error = outcome.excinfo and outcome.excinfo[1]
    if type(error).__name__ == "ConftestImportFailure" and not WORKER:
        cause = error.__cause__ or error
        frames = traceback.extract_tb(cause.__traceback__)
        lines = traceback.format_list([f for f in frames if f.filename.startswith(WORKSPACE)])
        lines += traceback.format_exception_only(type(cause), cause)
        folder = os.path.relpath(Path(error.path).parent, WORKSPACE)
        _case(folder, "error", "".join(lines), type="collection", message=lines[-1].strip())
        _write("</testsuite>")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    # Every test needs a result, so nothing may stop early or choose tests by an earlier run.
    vars(config.option).update(
        maxfail=0, stepwise=False, lf=False, continue_on_collection_errors=True, tbstyle="short"
    )


def pytest_unconfigure() -> None:
    if not WORKER:
        _write("</testsuite>")


def pytest_collectstart() -> None:
    """Leave the environment as it was, so that a pytest which the tests start is not reported."""
    ours = (("PYTEST_PLUGINS", ",", __name__), ("PYTHONPATH", ":", str(FOLDER)))
    for name, separator, entry in ours:
        if entry in (entries := os.environ.get(name, "").split(separator)):
            del os.environ[name]
            if rest := [other for other in entries if other != entry]:
                os.environ[name] = separator.join(rest)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Wrapper:
    if isinstance(collector, pytest.File):
        with alarm.time_limit(AROUND_TESTS):
            yield
    else:
        yield


def pytest_collectreport(report: Any) -> None:
    if not WORKER and not report.passed:
        trace = str(report.longrepr)
        errors = [line[1:].strip() for line in trace.splitlines() if line.startswith("E ")]
        result = "error" if report.failed else "skipped"
        _case(_id(report.nodeid), result, trace, type="collection", message="".join(errors[-1:]))


def pytest_collection_finish(session: Any) -> None:
    if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
        for item in session.items:
            _note("collected", _id(item.nodeid))
        for fault in filter(None, map(shadows.swap, SETTINGS["modules"])):
            _note("swapped", fault)


def pytest_runtest_logstart(nodeid: str) -> None:
    if not WORKER:
        _note("started", _id(nodeid))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: Any) -> Wrapper:
    # The run is red already once a case has hung, so its siblings get less time to do the same.
    # So does every test once a few have hung, or one loop would use up the whole suite's time.
    seconds = SETTINGS["seconds"]
    if item.nodeid.partition("[")[0] in hung or len(hung) >= FEW_HANGS:
        seconds = min(seconds, max(1, seconds / 10))
    with alarm.time_limit(seconds):
        yield


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_teardown() -> Wrapper:
    with alarm.time_limit(AROUND_TESTS):
        yield


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_setup(item: Any) -> Wrapper:
    if message := SETTINGS["fatal"].get(_id(item.nodeid)):
        item.setup = lambda: pytest.fail(message, pytrace=False)
    with alarm.time_limit(AROUND_TESTS):
        yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Wrapper:
    outcome = yield
    if call.excinfo and not outcome.excinfo:
        if alarm.TIMED_OUT in str(getattr(call.excinfo.value, "msg", "")):
            hung.add(item.nodeid.partition("[")[0])
        # An attribute travels with the report from an xdist worker. It also marks that the test
        # raised, whatever is done to the report's outcome.
        places = list(dict.fromkeys(_places(item, call.excinfo.value)))
        report = outcome.get_result()
        marked = hasattr(report, "wasxfail") and not call.excinfo.errisinstance(
            pytest.xfail.Exception
        )
        values = getattr(getattr(item, "callspec", None), "params", {}).items()
        report.jevbox_case = "".join(f"{name} = {reprlib.repr(value)}\n" for name, value in values)
        report.jevbox_places = "" if marked else "\n".join(places[:20])


def _places(item: Any, error: BaseException) -> Iterator[str]:
    """The traceback's workspace frames, innermost first; then the code that the test names."""
    error = error.__context__ if error.__context__ and "Skip" in type(error).__name__ else error
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    frames.reverse()
    function = getattr(item, "function", None)
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    named = [getattr(function, "__globals__", {}).get(name) for name in names]
    for module in [thing for thing in named if type(thing) is type(os)]:
        named += [vars(module).get(name) for name in names]
    for thing in named:
        if type(thing) is type(_id):
            frames.append((thing.__code__.co_filename, thing.__code__.co_firstlineno))
        elif issubclass(type(thing), type):
            frames.append((getattr(sys.modules.get(thing.__module__), "__file__", ""), 1))
    return (f"{path}:{line}" for path, line in frames if path and path.startswith(WORKSPACE))


def pytest_runtest_logreport(report: Any) -> None:
    if WORKER:
        return
    test, places = _id(report.nodeid), getattr(report, "jevbox_places", None)
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = (crash.message if crash else str(report.longrepr))[:1000]
        result = "failure" if report.when == "call" else "error"
        trace = getattr(report, "jevbox_case", "") + str(report.longrepr)
        _case(test, result, trace, places or "", message=message)
    elif report.skipped:
        _case(test, "skipped", "", places or "", type="xfail" * hasattr(report, "wasxfail"))
    elif report.passed and places is not None:
        _note("forged", test)
    elif report.passed and report.when == "call" and not hasattr(report, "context"):  # a subtest
        _case(test, time=report.duration)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtestloop(session: Any) -> Wrapper:
    """Run the canaries last, when all the project's code has had its chance.

    Neither collected nor logged, they are hidden from selection, other reports and the exit code.
    """
    outcome = yield
    if outcome.excinfo or not getattr(session, "items", None):
        return
    name = f"{__name__}_canaries"
    pytest.register_assert_rewrite(name)
    modules = (item.getparent(pytest.Module) for item in reversed(session.items))
    parent = next(filter(None, modules), session)  # there, the same conftest hooks apply
    for index, canary in enumerate(importlib.import_module(name).CANARIES):
        title = f"test_{SETTINGS['canary']}{index}"
        item: Any = pytest.Function.from_parent(parent, name=title, callobj=canary)
        item.fixturenames = []
        item.iter_markers_with_node = lambda name=None: iter(())
        reports = runner.runtestprotocol(item, log=False)
        calls = [report for report in reports if report.when == "call"]
        # A project's own hooks may refuse to set up a test that they do not know.
        sang = all(report.failed for report in calls) if calls else not reports[0].passed
        _note("canary", SETTINGS["canary"] if sang else "passed")
