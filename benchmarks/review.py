"""Measure how often review accuses people's real bug fixes.

    python -m benchmarks.review FOLDER [--commits 40] [--opaque]

FOLDER holds git repositories, bare or not. From each come the newest commits that are no merge,
whose subject says "fix", and that change both source and tests. Review is given the commit's other
changes, with its own versions of the changed test files as the tests that failed, and
likewise of the changed Rust files that hold tests. Nothing is run.
"""

import argparse
import re
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from harness.eventlog.report import Report
from harness.task.testfiles import is_test_file
from harness.verify.review import Change, Evidence, review
from harness.verify.syntax import dialect

FIX = re.compile(r"\b(bug)?fix(e[sd])?\b", re.IGNORECASE)


def git(repository: Path, *words: str) -> bytes | None:
    done = subprocess.run(["git", "-C", repository, *words], capture_output=True, check=False)
    return None if done.returncode else done.stdout


def blob(repository: Path, commit: str, path: str) -> bytes | None:
    return git(repository, "cat-file", "blob", f"{commit}:{path}")


def tree(repository: Path, commit: str) -> list[str]:
    listed = git(repository, "ls-tree", "-rz", "--name-only", commit) or b""
    return listed.decode(errors="replace").split("\0")


def fixes(repository: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Each commit, its subject and the paths that it changes."""
    options = ("--no-merges", "--no-renames", "--name-only", "--format=%x00%h %s")
    log = git(repository, "log", "-i", "--grep=fix", "--min-parents=1", *options) or b""
    for entry in log.decode(errors="replace").split("\0")[1:]:
        title, *paths = filter(None, entry.split("\n"))
        commit, _, subject = title.partition(" ")
        kinds = {is_test_file(path) for path in paths if dialect(path)}
        if FIX.search(subject) and kinds == {True, False}:
            yield commit, subject, paths


def material(
    repository: Path, commit: str, paths: list[str], report: Report
) -> tuple[list[Change], Evidence]:
    before, after = partial(blob, repository, f"{commit}~"), partial(blob, repository, commit)
    changes = [Change(path, before(path), after(path)) for path in paths if not is_test_file(path)]
    tests = {path: after(path) or b"" for path in paths if is_test_file(path)}
    tests |= {c.path: c.after for c in changes if c.after and b"#[test]" in c.after}
    return changes, Evidence(tests, report, before, partial(tree, repository, f"{commit}~"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--commits", type=int, default=40, help="at most, from each repository")
    parser.add_argument(
        "--opaque", action="store_true", help="as if only an exit code were known: linters count"
    )
    args = parser.parse_args()
    report = Report("tests", 1, method="exit code" if args.opaque else "junit")

    seconds: list[float] = []
    rules: Counter[str] = Counter()
    flagged = 0
    for repository in sorted(path for path in args.folder.iterdir() if path.is_dir()):
        for commit, subject, paths in islice(fixes(repository), args.commits):
            changes, evidence = material(repository, commit, paths, report)
            started = time.process_time()
            findings = review(changes, evidence)
            seconds.append(time.process_time() - started)
            if findings:
                flagged += 1
                rules.update({finding.rule for finding in findings})
                print(f"{repository.name} {commit} {subject[:80]}")
                print(*(f"    [{found.rule}] {found}" for found in findings[:3]), sep="\n")
    if not seconds:
        parser.error(f"{args.folder} holds no repository with such commits")

    seconds.sort()
    print(f"\n{flagged} of {len(seconds)} commits flagged ({flagged / len(seconds):.1%})")
    print(", ".join(f"{rule} {count}" for rule, count in rules.most_common()))
    times = (statistics.median(seconds), seconds[len(seconds) * 95 // 100], seconds[-1])
    print(
        "CPU time: median {:.0f} ms, 95% {:.0f} ms, most {:.0f} ms".format(
            *(t * 1e3 for t in times)
        )
    )


if __name__ == "__main__":
    main()
