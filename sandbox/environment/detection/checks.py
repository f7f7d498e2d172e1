"""Recognising a command that runs a linter or a type checker, and spelling it as jevbox runs it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.words import join
from sandbox.environment.project import Kind

# With one of these the command cannot fail, or does something else than check.
_NO_CHECK = re.compile(
    r"--(exit-zero|version|help|watch|verifytypes|add-noqa|fix-only|show-(files|settings)|explain)"
)
# These edit files, need the network, or write reports.
_FLAGS_LEFT_OUT = re.compile(
    r"--((unsafe-|show-|no-)?fix(es)?|exit-non-zero-on-\w+|check|diff|install-types|non-interactive"
    r"|allow-(dirty|staged)|locked|frozen|count|statistics|show-source|cache)"
)
_VALUED_LEFT_OUT = re.compile(r"-o|--([\w-]*(report|format|-xml|output-file|cache-(dir|location)))")


class Linter(NamedTuple):
    kind: Kind
    program: tuple[str, ...]


def recognise(words: Sequence[str], variables: Mapping[str, str]) -> tuple[Linter, str] | None:
    if any(UNKNOWN in word or _NO_CHECK.fullmatch(word) for word in words):
        return None
    match [word for word in words if not word.startswith("+")]:
        case ["python", "-m", *rest]:
            return recognise(rest, variables)
        case ["ruff", "check", *rest]:  # its settings may say `fix = true`
            linter = Linter("python", ("ruff", "check", "--no-fix"))
        case ["ruff", "format", *rest]:
            linter = Linter("python", ("ruff", "format", "--check"))
        case ["mypy" | "flake8" | "pyright" as program, *rest]:
            linter = Linter("python", (program,))
        case ["cargo", "clippy", *rest]:
            linter = Linter("cargo", ("cargo", "clippy"))
            if re.search(r"-D ?warnings", variables.get("RUSTFLAGS", "")):
                rest += [*["--"] * ("--" not in rest), "-Dwarnings"]
        case ["eslint", *rest]:
            linter = Linter("npm", ("npx", "eslint"))
        case ["tsc", *rest] if "--noEmit" in rest:
            linter = Linter("npm", ("npx", "tsc"))
        case _:
            return None
    return linter, join([*linter.program, *_harmless(rest)])


def _harmless(words: Sequence[str]) -> list[str]:
    kept, rest = [], iter(words)
    for word in rest:
        name, equals, _ = word.partition("=")
        if _FLAGS_LEFT_OUT.fullmatch(name):
            continue
        if not _VALUED_LEFT_OUT.fullmatch(name):
            kept.append(word)
        elif not equals:
            next(rest, None)
    return kept
