"""The scripts that a test command runs. Editing one is as good as editing a test."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, takewhile

from harness.verify.runners.pytest import is_pytest
from sandbox.policy import Policy
from sandbox.policy.paths import relative

_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|coverage|node|perl|ruby")
_IN_PLACE_OF_A_SCRIPT = ("-c", "-m", "--eval")
_PYTEST_SETTING = re.compile(r"\0(-[cp]|--config-file|@)[=\0]?([^\0]+)")

Files = Callable[[Iterable[str]], list[str]]  # those words that name a file, as workspace paths


def scripts(command: str, workspace: str) -> list[str]:
    """Files in the workspace, as far as the command's text tells."""
    found: list[str] = []
    folder = ""
    for program, *words in Policy.default().check_command(command).commands:
        if program == "cd" and words:
            folder = posixpath.join(folder, words[-1])
        found += _run_by(program, words, partial(_files, workspace, folder))
    return list(dict.fromkeys(found))


def _run_by(program: str, words: list[str], files: Files) -> Iterator[str]:
    if "/" in program:
        yield from files([program])
    if is_pytest(shlex.join([program, *words])):
        for name, value in _PYTEST_SETTING.findall("\0".join(["", *words])):
            yield from files(
                [*_modules(value), f"{value.replace('.', '/')}/__init__.py"]
                if name == "-p"
                else [value]
            )
        if "--doctest-modules" not in words:  # then they are the source as well
            named = (word.partition("::")[0] for word in words)
            yield from files(name for name in named if name.endswith(".py"))
    elif _INTERPRETER.fullmatch(posixpath.basename(program)):
        own = list(takewhile(lambda word: word not in _IN_PLACE_OF_A_SCRIPT, words))
        match files(own), words[len(own) :]:
            case [script, *arguments], _:
                yield from [script, *arguments] if "--test" in own else [script]
            case [], ["-m", "unittest", *tests]:
                yield from files(path for test in tests for path in (test, *_modules(test)))
            case [], ["-m", module, *_]:
                yield from files(_modules(module))


def _modules(dotted: str) -> list[str]:
    """Where a dotted name may lie. Its last parts may be a class and a method."""
    stems = list(accumulate(dotted.split("."), posixpath.join))
    return [*(f"{stem}.py" for stem in stems), f"{stems[-1]}/__main__.py"]


def _files(workspace: str, folder: str, words: Iterable[str]) -> list[str]:
    paths = filter(None, (relative(posixpath.join(folder, word)) for word in words))
    # Path's own raises on a word that is too long for a name.
    return [path for path in paths if os.path.isfile(f"{workspace}/{path}")]  # noqa: PTH113
