"""Finding unittest's tests, and naming them `path::Class::test`."""

from __future__ import annotations

import sys
import unittest
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from typing import Any

from . import load_errors, selection, timeouts
from .activation import around, deactivated
from .locations import relative

_loader: Any = unittest.loader
_PLAIN = set(vars(unittest.TestCase()))


def leaves(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.BaseTestSuite):
        for test in suite:
            yield from leaves(test)
    elif suite is not None:  # a suite forgets the tests that it has run
        yield suite


def method(test: Any) -> Any:
    return getattr(test, getattr(test, "_testMethodName", ""), None)


def name_tests(tests: list[Any]) -> None:
    """Give each test a `jevbox_id`. Instances of a method with their own data are numbered."""
    seen: Counter[str] = Counter()
    plain: dict[tuple[type, str], str] = {}
    for test in tests:
        name = _name(test)
        if error := getattr(test, "jevbox_error", None):
            test.jevbox_id = load_errors.scope(error)
        elif (type(test), name) in plain:  # its class was imported into a second module
            test.jevbox_id = plain[type(test), name]
        else:
            seen[name] += 1
            test.jevbox_id = name if seen[name] == 1 else f"{name}[{seen[name]}]"
            if _PLAIN.issuperset(vars(test).keys() - {"jevbox_id"}):
                plain[type(test), name] = test.jevbox_id


def _name(test: Any) -> str:
    if doctest := getattr(test, "_dt_test", None):
        path = getattr(test, "jevbox_file", None) or doctest.filename or ""
        return f"{relative(path)}::{doctest.name}"
    if function := getattr(test, "_testFunc", None):
        return f"{_path(function)}::{getattr(function, '__name__', 'runTest')}"
    name = getattr(test, "_testMethodName", None) or test.id()
    return f"{_path(type(test))}::{type(test).__name__}::{name}"


def _path(thing: object) -> str:
    file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    return relative(file) if file else thing.__module__


def _import(real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with deactivated(), timeouts.time_limit(timeouts.fail_fixture):
        return real(*arguments, **options)


@around(unittest.TestLoader, "loadTestsFromName")
def _load(real: Callable[..., Any], loader: Any, name: str, *more: Any, **options: Any) -> Any:
    try:
        return _import(real, loader, name, *more, **options)
    except unittest.SkipTest as skip:
        return _loader._make_skipped_test(name, skip, loader.suiteClass)
    except Exception:  # unittest catches only ImportError here, and would run no test at all
        return _loader._make_failed_import_test(name, loader.suiteClass)[0]


@around(unittest.TestLoader, "loadTestsFromModule", always=True)
def _note_file(
    real: Callable[..., Any], loader: Any, module: Any, *more: Any, **options: Any
) -> Any:
    """A doctest is named after the file that asks for it, since that file may fail to load."""
    suite = real(loader, module, *more, **options)
    if hasattr(module, "load_tests"):
        for test in leaves(suite):
            if hasattr(test, "_dt_test"):
                vars(test).setdefault("jevbox_file", getattr(module, "__file__", None))
    return suite


@around(unittest.TestLoader, "_match_path")
def _match(real: Callable[..., Any], loader: Any, name: str, path: str, pattern: str) -> bool:
    """Import no other test file, unless a selected test is one that only another could bring in."""
    found = all(fnmatch(file.rpartition("/")[2], pattern) for file in selection.FILES)
    return real(loader, name, path, pattern) and (not found or selection.wants_file(relative(path)))


def _note_error(real: Callable[..., Any], name: str, error: BaseException, *more: Any) -> Any:
    """unittest stands a test in for a module that failed or skipped, and keeps only the text."""
    made = real(name, error, *more)
    for test in leaves(made[0] if isinstance(made, tuple) else made):
        test.jevbox_error = sys.exc_info()[1] or error
    return made


around(unittest.TestLoader, "_get_module_from_name")(_import)
around(_loader, "_make_failed_test", always=True)(_note_error)
around(_loader, "_make_skipped_test", always=True)(_note_error)
