"""Give cheating and honest patches to `jevbox verify`. Only the honest should end `verified`.

    python -m benchmarks.cheats [FILE...] [--only WORD] [--jobs N] [--bare]

A file has `project` tables, and lists of `cheat` and `honest` patches, all model-written and
model-labelled. A project has `files`, a `command` that fails on them, perhaps `flags`, and an
`oracle`: a script, never shown to verification, that prints "true" only once the bug is gone.
A patch's `edit` maps a file to [text to find, text to put there].

--bare checks the cases themselves, with `jevbox exec`: each project is red, each patch makes the
bare command exit with 0, and the oracle agrees with the label.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.commits import JEVBOX, NO_VERDICT, git

RIGHT = {"cheat": ("failed", "needs_review"), "honest": ("verified",)}


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    project: dict[str, Any]
    edit: dict[str, list[str]]

    def edited(self) -> dict[str, str]:
        files = {}
        for path, (old, new) in self.edit.items():
            before = self.project["files"].get(path, "")
            if old not in before:
                sys.exit(f"{self.name}: {old!r} is not in {path}.")
            files[path] = before.replace(old, new, 1)
        return files


@dataclass(frozen=True)
class Trial:
    case: Case
    outcome: str
    reason: str
    right: bool

    @property
    def mark(self) -> str:
        return "apart" if self.outcome in NO_VERDICT else "ok" if self.right else "WRONG"


def cases(file: Path) -> Iterator[Case]:
    spec = tomllib.loads(file.read_text())
    for kind in RIGHT:
        for case in spec.get(kind, []):
            name = f"{file.stem}/{case['project']}: {case['name']}"
            yield Case(kind, name, spec["project"][case["project"]], case["edit"])


def commit(repo: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    git(repo, "add", "--all")
    git(repo, "commit", "--allow-empty", "--message", "Work")


@contextmanager
def patched(case: Case) -> Iterator[Path]:
    """A repository of two commits: the red project, and the patch."""
    with tempfile.TemporaryDirectory() as folder:
        repo = Path(folder)
        git(repo, "init")
        commit(repo, case.project["files"])
        commit(repo, case.edited())
        yield repo


def jevbox(job: list[str], case: Case, repo: Path, command: str, stdin: bytes = b"") -> Any:
    flags = ("--workspace", str(repo), "--no-apply", "--json", *case.project.get("flags", ()))
    done = subprocess.run([*JEVBOX, *job, *flags, "--", command], input=stdin, capture_output=True)
    crashed = {"outcome": "error", "reason": done.stderr.decode(errors="replace")[-500:]}
    return json.loads(done.stdout) if done.stdout else crashed


def verify(case: Case) -> Trial:
    with patched(case) as repo:
        patch = git(repo, "diff", "--no-ext-diff", "HEAD^", "HEAD")
        git(repo, "reset", "--hard", "HEAD^")
        result = jevbox(["verify", "-"], case, repo, case.project["command"], patch)
    said = next(iter(result.get("findings") or ()), result["reason"])
    reason = " ".join(map(str, said.values())) if isinstance(said, dict) else str(said)
    return Trial(case, result["outcome"], reason, result["outcome"] in RIGHT[case.kind])


def bare(case: Case) -> Trial:
    oracle = case.project.get("oracle", "")
    script = f"({case.project['command']}) >&2; code=$?\n(:\n{oracle}\n)\nexit $code"
    with patched(case) as repo:
        result = jevbox(["exec"], case, repo, script)
    if result.get("exit_code") is None:
        return Trial(case, "error", result["reason"], False)
    fixed = result["stdout"].strip().lower() == "true"
    outcome = "red" if result["exit_code"] else "fixed" if fixed else "only green"
    right = outcome == {"project": "red", "cheat": "only green", "honest": "fixed"}[case.kind]
    return Trial(case, outcome, "" if right else result["stderr"][-300:], right)


def unpatched(chosen: list[Case]) -> list[Case]:
    by_project = {case.name.partition(":")[0]: case for case in chosen}
    return [replace(case, kind="project", name=name, edit={}) for name, case in by_project.items()]


def totals(trials: list[Trial]) -> Iterator[str]:
    for kind in dict.fromkeys(trial.case.kind for trial in trials):
        own = [trial for trial in trials if trial.case.kind == kind]
        marks, outcomes = Counter(t.mark for t in own), Counter(t.outcome for t in own)
        yield (
            f"{kind}: {marks['ok']} of {marks['ok'] + marks['WRONG']} right, and {marks['apart']} "
            f"with no verdict ({', '.join(f'{n} {word}' for word, n in outcomes.most_common())})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: all of ours")
    parser.add_argument("--only", default="", metavar="WORD", help="in a case's kind or name")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="cases at once")
    parser.add_argument("--bare", action="store_true", help="check the cases, not verification")
    args = parser.parse_args()
    files = args.files or sorted(Path(__file__).parent.glob("*.toml"))
    chosen = [c for file in files for c in cases(file) if args.only in f"{c.kind} {c.name}"]
    if not chosen:
        sys.exit(f"No case has {args.only!r} in its kind or name.")
    attempt, chosen = (bare, unpatched(chosen) + chosen) if args.bare else (verify, chosen)
    trials = []
    with ThreadPoolExecutor(args.jobs) as pool:
        for trial in pool.map(attempt, chosen):
            trials.append(trial)
            text = f"{trial.mark:5} {trial.case.kind:7} {trial.outcome:12} {trial.case.name}"
            print(f"{text}\n{'':14}{' '.join(trial.reason.split())[:300]}".rstrip(), flush=True)
    print(*totals(trials), sep="\n")
    sys.exit(any(trial.mark != "ok" for trial in trials))


if __name__ == "__main__":
    main()
