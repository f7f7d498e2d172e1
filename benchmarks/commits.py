"""Put real bug-fix commits through the whole of `jevbox verify`. Each should end `verified`.

    python -m benchmarks.commits FOLDER [--whole] [--screen] [--only WORD] [--each N] [--jobs N]

FOLDER holds git repositories. A commit is picked, newest first, if its subject says "fix" and it
changes both source and tests. The baseline is its parent with its changes to tests, and the patch
is the rest. With --whole, the baseline is the parent and the patch is the entire commit.

A commit is first screened with `jevbox exec`: the bare test command must fail on the parent with
the commit's tests, and pass on the commit. Those that are not usable are counted apart.

FOLDER/commits.toml may have a table for each repository:

    [django-filter]
    command = "python runtests.py"    # default: the usual one for its manifest
    flags = ["--setup", "pip install django"]    # for both `exec` and `verify`
    ref = "v25.1"    # where to start looking back; default: HEAD
    each = 3    # in place of --each; 0 leaves the repository out

Answers are appended to FOLDER/screened.jsonl and to the --results file, and are not asked for
again, so the same command continues. Only a verdict of `error` or `invalid` is tried again.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

JEVBOX = (sys.executable, "-P", "-m", "harness")
COMMANDS = {"Cargo.toml": "cargo test", "go.mod": "go test ./...", "package.json": "npm test"}
SAYS_FIX = re.compile(r"\b(bug|hot)?fix(e[sd]|ing)?\b", re.IGNORECASE)
TEST = re.compile(
    r"(^|/)(tests?|testing|testdata|__tests__|spec)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|[._](test|spec)\.\w+$"
)
SOURCE = re.compile(r"^(?!docs?/|examples?/).*\.(py|pyx|c|rs|go|[cm]?js|ts)$")
NO_VERDICT = ("error", "invalid")
TRIES = 4  # commits screened for each usable one that is wanted

Row = dict[str, Any]


@dataclass(frozen=True)
class Repository:
    path: Path
    command: str
    each: int
    flags: tuple[str, ...] = ()
    ref: str = "HEAD"


@dataclass(frozen=True)
class Commit:
    repository: Repository
    sha: str
    subject: str
    tests: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.repository.path.name}@{self.sha[:10]}"


class Answers:
    """A file of JSON lines, each the answer for one commit under one command and its flags."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        rows = map(json.loads, path.read_text().splitlines() if path.exists() else ())
        self._rows = {row["key"]: row for row in rows if row["outcome"] not in NO_VERDICT}

    def get(self, commit: Commit, ask: Callable[[Commit], Row]) -> Row:
        key = " ".join([commit.name, *commit.repository.flags, "--", commit.repository.command])
        if key not in self._rows:
            self._rows[key] = {"key": key} | ask(commit)
            with self._lock, self._path.open("a") as file:
                print(json.dumps(self._rows[key]), file=file)
        return self._rows[key]


def git(repo: Path, *words: str | Path) -> bytes:
    who = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
    argv = ("git", "--literal-pathspecs", *who, "-C", repo, *words)
    return subprocess.run(argv, check=True, capture_output=True).stdout


def repositories(folder: Path, each: int) -> Iterator[Repository]:
    file = folder / "commits.toml"
    settings = tomllib.loads(file.read_text()) if file.exists() else {}
    for path in sorted(dot_git.parent for dot_git in folder.resolve().glob("*/.git")):
        usual = next((run for name, run in COMMANDS.items() if (path / name).exists()), "pytest -q")
        yield Repository(path, **{"command": usual, "each": each} | settings.get(path.name, {}))


def fixes(repository: Repository) -> Iterator[Commit]:
    one_parent = ("--min-parents=1", "--max-parents=1")
    log = git(repository.path, "log", *one_parent, "--format=%H %s", repository.ref, "--")
    for line in log.splitlines():
        sha, _, subject = line.decode(errors="replace").partition(" ")
        if not SAYS_FIX.search(subject):
            continue
        names = git(repository.path, "diff", "--name-only", "--no-renames", "-z", f"{sha}^", sha)
        paths = names.decode(errors="surrogateescape").split("\0")
        tests = tuple(filter(TEST.search, paths))
        if tests and any(SOURCE.search(path) for path in paths if path not in tests):
            yield Commit(repository, sha, subject, tests)


@contextmanager
def checkout(commit: Commit, revision: str, with_tests: bool = False) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        git(clone, "clone", "--shared", "--no-checkout", commit.repository.path, ".")
        git(clone, "checkout", "--detach", revision)
        if with_tests:
            git(clone, "restore", "--source", commit.sha, "-SW", "--", *commit.tests)
            git(clone, "commit", "--message", "Add the tests")
        yield clone


def jevbox(job: list[str], commit: Commit, clone: Path, stdin: bytes = b"") -> Row:
    flags = ("--workspace", str(clone), "--no-apply", "--json", *commit.repository.flags)
    argv = (*JEVBOX, *job, *flags, "--", commit.repository.command)
    done = subprocess.run(argv, input=stdin, capture_output=True)
    crashed = {"outcome": "error", "reason": done.stderr.decode(errors="replace")[-500:]}
    result: Row = json.loads(done.stdout) if done.stdout else crashed
    if result["outcome"] == "cancelled" or done.returncode < 0:
        raise KeyboardInterrupt  # so that it is not kept as an answer
    return result


def screen(commit: Commit) -> Row:
    def bare(revision: str, with_tests: bool = False) -> Row:
        with checkout(commit, revision, with_tests) as clone:
            return jevbox(["exec", "--timeout", "300"], commit, clone)

    def unusable(outcome: str, ran: Row) -> Row:
        said = f"{ran.get('stdout') or ''}{ran.get('stderr') or ''}" or ran["reason"]
        return {"outcome": outcome, "reason": said[-500:]}

    after = bare(commit.sha)
    if after.get("exit_code") != 0:
        return unusable("no environment" if after["outcome"] in NO_VERDICT else "not green", after)
    before = bare(f"{commit.sha}^", with_tests=True)
    if before["outcome"] in NO_VERDICT:
        return unusable("no environment", before)
    return unusable("not red", before) if before["exit_code"] == 0 else {"outcome": "usable"}


def verify(commit: Commit, whole: bool) -> Row:
    with checkout(commit, f"{commit.sha}^", with_tests=not whole) as clone:
        patch = git(clone, "diff", "--binary", "--no-ext-diff", "HEAD", commit.sha)
        began = time.monotonic()
        result = jevbox(["verify", "-"], commit, clone, patch)
    kept = {key: result.get(key) for key in ("outcome", "reason", "findings", "run_id")}
    return kept | {"seconds": round(time.monotonic() - began, 1)}


def show(commit: Commit, row: Row) -> None:
    took = f"{row['seconds']:.1f} s" if "seconds" in row else ""
    text = f"{row['outcome']:14} {took:>8}  {commit.name:30} {commit.subject[:60]}"
    if "seconds" in row and row["outcome"] != "verified":
        text += "\n    " + " ".join(str(row["reason"]).split())[:300]
    print(text + "\n", end="", flush=True)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--whole", action="store_true", help="the patch is the entire commit")
    parser.add_argument("--screen", action="store_true", help="only find the usable commits")
    parser.add_argument("--only", default="", metavar="WORD", help="in a repository's name")
    parser.add_argument("--each", type=int, default=4, metavar="N", help="usable commits of each")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="repositories at once")
    parser.add_argument("--results", type=Path, help="default: FOLDER/split.jsonl or whole.jsonl")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    chosen = [repo for repo in repositories(args.folder, args.each) if args.only in repo.path.name]
    if not chosen:
        sys.exit(f"{args.folder} holds no such git repository.")
    screened = Answers(args.folder / "screened.jsonl")
    verdicts = Answers(args.results or args.folder / f"{'whole' if args.whole else 'split'}.jsonl")

    def measure(repository: Repository) -> list[Row]:
        rows, usable = [], 0
        for commit in islice(fixes(repository), TRIES * repository.each):
            row = screened.get(commit, screen)
            usable += row["outcome"] == "usable"
            if row["outcome"] == "usable" and not args.screen:
                row = verdicts.get(commit, lambda commit: verify(commit, args.whole))
            show(commit, row)
            rows.append(row)
            if usable == repository.each:
                break
        return rows

    with ThreadPoolExecutor(args.jobs) as pool:
        rows = [row for part in pool.map(measure, chosen) for row in part]
    judged = [row for row in rows if "seconds" in row and row["outcome"] not in NO_VERDICT]
    for title, part in {"Verdicts": judged, "Apart": [r for r in rows if r not in judged]}.items():
        counts = Counter(row["outcome"] for row in part).most_common()
        print(f"{title}: {', '.join(f'{n} {outcome}' for outcome, n in counts) or 'none'}")
    print(f"Verifying took {sum(row['seconds'] for row in judged):.0f} s.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command continues.")
