"""How many real repositories `jevbox verify` can judge with no configuration.

    python -m benchmarks.repositories GIT_FOLDER... [--jobs N] [--keep FOLDER]

In a clone of each, a function that the tests call is made to fail, and the repair is given to
`jevbox verify`. A repository holds if that is verified, a test was fixed, and at least 90% of the
tests pass and are not skipped.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.task.testfiles import is_test_file
from sandbox import python_source

TRIES = 3  # functions, since one that the tests name may never be reached
FAULTS = {
    ".py": 'assert not __name__, "planted"',
    ".rs": 'assert!(file!().is_empty(), "planted");',
    ".go": 'func() { panic("planted") }()',
    ".js": "throw new Error('planted')",
}
HEADER = re.compile(r"\s*(?:(?:pub )?fn|func(?: \(.*?\))?|(?:export )?function) (\w+)[(<].*\{$")
ASIDE = re.compile(
    r"(^|/)(docs?|examples?|bench\w*|scripts?|tools|\.\w+)/|conftest|nox|setup|windows"
)


def git(repo: Path, *words: str | Path) -> bytes:
    who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost"]
    return subprocess.run(["git", *who, *words], cwd=repo, check=True, capture_output=True).stdout


def functions(path: str, text: str) -> Iterator[tuple[str, int]]:
    """Each function's name, and the number of lines before its last statement or its body."""
    if not path.endswith(".py"):
        headers = enumerate(map(HEADER.match, text.split("\n")), 1)
        yield from ((found[1], number) for number, found in headers if found)
        return
    module = python_source.parse(text)
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.body[bool(ast.get_docstring(node)) and len(node.body) > 1]
            if first.lineno > node.lineno and not getattr(first, "decorator_list", None):
                yield node.name, first.lineno - 1


def places(repo: Path) -> list[tuple[str, int]]:
    """Functions that the tests call much and the source little, so that few tests fail."""
    tracked = git(repo, "ls-files").decode().splitlines()
    language = max(FAULTS, key=lambda suffix: sum(path.endswith(suffix) for path in tracked))
    paths = [path for path in tracked if path.endswith(language)]
    texts = {path: (repo / path).read_text(errors="replace") for path in paths}
    in_tests, in_source, found = Counter[str](), Counter[str](), []
    for path, text in texts.items():
        source, _, inline = text.partition("#[cfg(test)]\nmod test")
        if is_test_file(path):
            source, inline = "", text
        in_tests.update(re.findall(r"(\w+)\(", inline))
        in_source.update(re.findall(r"(\w+)\(", source))
        if not ASIDE.search(path):
            found += [(name, path, line) for name, line in functions(path, source)]
    defined = Counter(name for name, _, _ in found)
    called = [each for each in found if in_tests[each[0]] and re.match(r"(?!__)\w{4}", each[0])]
    called.sort(key=lambda f: (defined[f[0]], in_source[f[0]], abs(in_tests[f[0]] - 4)))
    return [(path, line) for _, path, line in called]


def attempt(repo: Path, path: str, line: int) -> dict[str, Any]:
    lines = (repo / path).read_text().split("\n")
    indent = lines[line][: len(lines[line]) - len(lines[line].lstrip())]
    lines.insert(line, indent + FAULTS[Path(path).suffix])
    (repo / path).write_text("\n".join(lines))
    git(repo, "commit", "-qam", "A bug")
    command = [sys.executable, "-m", "harness", "verify", "-", "--no-apply", "--json"]
    repair = git(repo, "diff", "HEAD", "HEAD~")
    done = subprocess.run([*command, "--workspace", str(repo)], input=repair, capture_output=True)
    git(repo, "reset", "-q", "--hard", "HEAD~")
    return {**json.loads(done.stdout), "log": done.stderr.decode()}


def is_complaint(test: str) -> bool:
    return bool(re.match(r"(ruff( format)?|mypy|flake8|pyright|clippy|eslint|tsc)::", test))


def fixed_tests(result: dict[str, Any]) -> list[str]:
    return [test for test in result.get("fixed", ()) if not is_complaint(test)]


def was_reached(result: dict[str, Any]) -> bool:
    """Whether the planted bug made a difference to the tests, or they could not run."""
    sides = (result.get(side) or {} for side in ("before", "after"))
    before, after = ({t for t in side.get("failing", ()) if not is_complaint(t)} for side in sides)
    return before != after or result["outcome"] not in ("verified", "failed")


def holds(source: Path, keep: Path | None) -> bool:
    name, began = source.parent.name if source.name == "repo" else source.name, time.monotonic()
    result: dict[str, Any] = {"outcome": "found no function to break"}
    with tempfile.TemporaryDirectory() as folder:
        git(repo := Path(folder), "clone", "-q", source.resolve(), ".")
        for place in places(repo)[:TRIES]:
            result = attempt(repo, *place)
            if was_reached(result):
                break
    if keep:
        (keep / f"{name}.json").write_text(json.dumps(result))
    counts = (result.get("after") or {}).get("counts", {})
    complaints = sum(map(is_complaint, result.get("old_failures", ())))
    passed, total = counts.get("passed", 0), sum(counts.values()) - complaints
    right = result["outcome"] == "verified" and bool(fixed_tests(result)) and passed >= 0.9 * total
    print(
        f"{'ok   ' if right else 'WRONG'} {name}: {result['outcome']}, {passed} of {total} tests, "
        f"{len(result.get('checks', ()))} checks, {time.monotonic() - began:.0f} s",
        flush=True,
    )
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for each result's JSON")
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        held = sum(pool.map(lambda source: holds(source, args.keep), args.sources))
    print(f"{held} of {len(args.sources)} repositories hold")


if __name__ == "__main__":
    main()
