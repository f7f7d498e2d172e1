"""Recognising a command that runs tests, and spelling it as jevbox would run it.

Only options that are known to be harmless stay. Others may report to the CI server, run one shard,
stop at the first failure, or rewrite the expected results.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from sandbox.environment.detection.recipe import UNKNOWN, Invocation, Option
from sandbox.environment.detection.words import options
from sandbox.environment.manifests import Manifests

_FILTERS = re.compile(r"-[km]|--(deselect|ignore(-glob)?|(exclude-)?tag|skip\S*|\S*only\S*)")
# A filter that names what to run may leave a few tests of thousands, so only these are kept.
_EXCLUDES = re.compile(r"-[km][ =]?\(?not\b|--(deselect|ignore|exclude|skip)")
_PYTEST_VALUED = re.compile(
    r"-[copW]|--(config-file|override-ini|pythonwarnings|rootdir|confcutdir|import-mode|assert|ds"
    r"|dc|timeout\S*|doctest-glob|asyncio-mode|allow-hosts|runpytest|hypothesis-profile)"
)
_PYTEST_FLAGS = re.compile(
    r"--(doctest-(modules|plus|rst|ignore-import-errors)|pyargs|strict(-\w+)?|noconftest|nbval\S*"
    r"|(no-?)?migrations|create-db|benchmark-disable|(dis|en)able-socket|allow-unix-socket|forked)"
)
_UNITTEST_VALUED = re.compile(
    r"-[spt]|--(start-directory|pattern|top-level(-directory)?|settings|pythonpath|configuration)"
)
# The word that follows one of these is not its value.
_FLAGS = re.compile(
    r"-[vqxslfb]+|-[rn]\w+|--(verbose|quiet|exitfirst|no-cov|cov-(branch|append|reset)|showlocals"
    r"|failfast|buffer|no-?input|keepdb)"
)
_WEAKENS = re.compile(
    r"(?i)update|regen|record|snapshot|golden|accept|bless|write|shard|split|group|fast|quick"
    r"|parallel|keep|cov|report|xml|junit|verbos|last"
)
_TEST_SCRIPT = re.compile(r"(run_?|all_?)?tests?\.py|run_?test\w*\.py|tests?/(run|__main__)\.py")
_CARGO_OPTIONS = ("--workspace", "--all", "--all-features", "--features", "-F")
_CARGO_FILTERS = ("--no-default-features", "--lib", "--package", "-p", "--exclude")
_CARGO_VALUED = ("--features", "-F", "--package", "-p", "--exclude")
_NOT_THE_SUITE = ("--no-run", "--doc", "--test", "--example", "--manifest-path", "--collect-only")


def recognise(
    words: Sequence[str], files: Manifests, variables: Mapping[str, str]
) -> Invocation | None:
    if any(word.partition("=")[0] in _NOT_THE_SUITE for word in words[1:]) and words[0] != "node":
        return None
    match words:
        case ["pytest" | "py.test", *rest]:
            return _pytest(["pytest", "-q"], [*_from_variables(variables), *rest], files)
        case ["python", "-m", "pytest", *rest]:
            return _pytest([*words[:3], "-q"], [*_from_variables(variables), *rest], files)
        case ["python", "-m", "unittest", "discover", *rest] | [
            "python", "-m", "django", "test", *rest,
        ]:  # fmt: skip
            return _unittest(words[:4], rest)
        case ["python", "-m", "unittest", *rest]:
            return _unittest(words[:3], rest)
        case ["django-admin", "test", *rest]:
            return _unittest(["python", "-m", "django", "test"], rest)
        case ["python", script, "test", *rest] if posixpath.basename(script) == "manage.py":
            return _unittest(["python", posixpath.normpath(script), "test"], rest)
        case ["python", script, *rest] if _runs_tests(script := posixpath.normpath(script)):
            return _unittest(["python", script], rest, own=files.peek(script))
        case ["cargo", *rest]:
            return _cargo([word for word in rest if not word.startswith("+")])
        case ["go", "test", *rest] | ["gotestsum", *rest]:
            return _go(rest)
        case ["npm" | "yarn" | "pnpm", *rest]:
            script = next((word for word in rest if word != "run" and word[:1] != "-"), "")
            is_test = re.fullmatch(r"(ci:)?(test|t|unit|coverage|ci)([:-][\w:-]+)?", script)
            if is_test and (script != "ci" or "run" in rest):
                return Invocation("npm", ("npm", "run", "test" if script == "t" else script))
        case ["jest" | "vitest" | "mocha" as program, *_]:
            return Invocation("npm", ("npx", program, *["run"] * (program == "vitest")))
        case ["node", "--test", *rest]:
            return Invocation("npm", ("node", "--test"), parts=tuple(options(rest, [])[1]))
    return None


def _from_variables(variables: Mapping[str, str]) -> list[str]:
    plugins = re.findall(r"[\w.]+", variables.get("PYTEST_PLUGINS", "").replace(UNKNOWN, ""))
    try:
        words = shlex.split(variables.get("PYTEST_ADDOPTS", ""))
    except ValueError:
        words = []
    return [*words, *(f"-p{name}" for name in plugins)]


def _pytest(program: Sequence[str], words: Sequence[str], files: Manifests) -> Invocation:
    own = "".join(files.peek(f"{folder}/conftest.py") for folder in (".", "tests", "test"))
    found = _python(program, words, _PYTEST_VALUED, _PYTEST_FLAGS, own)
    paths = (re.split(r"::|[^/]*\*", part)[0] or "." for part in found.parts)
    if ("--pyargs",) in found.options or all(files.is_file(p) or files.names(p) for p in paths):
        return found
    return found._replace(parts=())


def _unittest(program: Sequence[str], words: Sequence[str], own: str = "") -> Invocation:
    return _python(program, words, _UNITTEST_VALUED, re.compile("--no-?input"), own)


def _python(
    program: Sequence[str],
    words: Sequence[str],
    valued: re.Pattern[str],
    flags: re.Pattern[str],
    own: str,
) -> Invocation:
    """`own` is the source in which the project may define options of its own."""
    kept, filters, parts, doubtful = list[Option](), list[Option](), list[str](), False
    for option in _grouped(words, valued, flags):
        name = option[0].partition("=")[0] if option[0][1:2] == "-" else option[0][:2]
        is_known = not any(UNKNOWN in word for word in option)
        is_own = re.search(rf"""["']{re.escape(name)}["']""", own) and not _WEAKENS.search(name)
        if option[0][0] != "-":
            parts += [_in_project(option[0])] * is_known
            doubtful |= not is_known and "/" in option[0]
        elif _FILTERS.fullmatch(name):
            filters += [option] if is_known and _EXCLUDES.match(" ".join(option)) else []
        elif valued.fullmatch(name) or flags.fullmatch(name) or (is_own and name[1] == "-"):
            kept += [option] * is_known
        else:  # what was taken for its value may be one of the tests' paths
            doubtful |= "test" in "".join(option[1:]) and not re.search(r"cov|junit|temp", name)
    parts = [] if doubtful or "." in parts else parts
    return Invocation("python", tuple(program), tuple(kept), tuple(filters), tuple(parts))


def _grouped(
    words: Sequence[str], valued: re.Pattern[str], flags: re.Pattern[str]
) -> Iterator[Option]:
    """Each option with its value, and each other word alone."""
    rest = [word for word in reversed(words) if word not in ("", "--")]
    while rest:
        word = rest.pop()
        may_have_value = re.fullmatch(r"-\w|--[^=]+", word)
        is_flag = not valued.fullmatch(word) and (_FLAGS.fullmatch(word) or flags.fullmatch(word))
        if may_have_value and not is_flag and rest and rest[-1][0] != "-":
            yield word, rest.pop()
        else:
            yield (word,)


def _in_project(path: str) -> str:
    """It stays a `Glob` if it is one."""
    return type(path)(posixpath.normpath(re.sub(r"^/workspace(/|$)", "./", path)))


def _runs_tests(script: str) -> bool:
    return any(map(_TEST_SCRIPT.fullmatch, (script, posixpath.basename(script))))


def _cargo(words: Sequence[str]) -> Invocation | None:
    found, others = options(words, _CARGO_VALUED)
    runs = others[:1] in (["test"], ["llvm-cov"], ["tarpaulin"])
    if not (runs or others[:2] in (["hack", "test"], ["nextest", "run"])):
        return None

    def among(names: Sequence[str]) -> tuple[Option, ...]:
        return tuple(
            (name, value) if name in _CARGO_VALUED else (name,)
            for name, value in found
            if name in names and UNKNOWN not in value and (value or name not in _CARGO_VALUED)
        )

    program = ("cargo", "test", "--no-fail-fast")
    return Invocation("cargo", program, among(_CARGO_OPTIONS), among(_CARGO_FILTERS))


def _go(words: Sequence[str]) -> Invocation:
    """Always every package, since a job often names them with `$(go list ...)`."""
    found, _ = options([word for word in words if word != "--"], ["-tags"])
    tags = [(f"-tags={v}",) for name, v in found if name == "-tags" and v and UNKNOWN not in v]
    short = [(name,) for name, _ in found if name == "-short"]
    return Invocation("go", ("go", "test"), tuple(tags), tuple(short), ("./...",))
