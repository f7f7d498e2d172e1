"""Putting a verified patch on a new branch, and into a pull request. All of it is on the host."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import snapshot_of
from harness.fix.filtered import Filtered
from harness.fix.job_report import JobReport
from harness.fix.repository import CommandFailed, Repository
from harness.runs.run import ActiveRun
from harness.verify.execution.run_tests import run_tests
from harness.verify.judge import judge
from sandbox.errors import InputError, Refused
from sandbox.wording import some
from sandbox.workspace import Baseline, Snapshot
from sandbox.workspace.attributes import filters
from sandbox.workspace.folder import Folder
from sandbox.workspace.names import ancestors
from sandbox.workspace.snapshot import Content

REMOTE = "origin"
_PUSH = ("push", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")


@dataclass(frozen=True)
class Destination:
    repository: Repository
    branch: str
    base: str | None  # the branch that a pull request goes to, if one is wanted
    dirty: bool

    @classmethod
    def checked(
        cls, workspace: str, branch: str | None, pull_request: bool, base: str | None
    ) -> "Destination":
        """Find out now, before any model is paid, whatever would stop the patch from going out."""
        repository = Repository.holding(Path(workspace))
        branch = f"jevbox/fix-{secrets.token_hex(4)}" if branch is None else branch
        _check_name(repository, branch)
        _check_free(branch, repository.git("for-each-ref", "--format=%(refname)", "refs/heads"))
        try:
            base = _checked_base(repository, branch, base) if pull_request else None
        except CommandFailed as error:
            raise InputError(f"A pull request cannot be opened from here. {error}") from error
        return cls(repository, branch, base, repository.is_dirty())

    def commit(self, run: ActiveRun, job: JobReport, filtered: Filtered | None) -> str:
        """Make the branch: the commit that was checked out when the job began, plus the patch."""
        state, files = run.state, run.sandboxes.files
        if state.outcome != Outcome.VERIFIED or not state.baseline:
            raise Refused("Only a verified patch is published.")
        baseline, snapshot = files.baseline(state.baseline), snapshot_of(state, files)
        self._check_submodules(snapshot)
        if filtered:
            _check_filters(filtered)
        before, after = (
            {path: files.content(baseline, side, path) for path in snapshot}
            for side in (Snapshot(), snapshot)
        )
        tree = self.repository.tree_with(before, after)
        moved = self.repository.git("rev-parse", "HEAD") != self.repository.head
        if self.dirty or moved or (not state.applied and self.repository.is_dirty()):
            self._test(run, tree, baseline, quoting=not filtered)
        commit = self.repository.commit(tree, f"{_title(job)}\n\n{_evidence(job)}\n")
        self.repository.git("update-ref", f"refs/heads/{self.branch}", commit, "")
        return commit

    def propose(self, commit: str, job: JobReport, body: str) -> str:
        """Push the commit and open a pull request. Returns its address."""
        changed = job.result.changed_files if job.result else ()
        if "lfs" in filters(self.repository.top / self.repository.prefix, changed).values():
            self.repository.git("lfs", "push", REMOTE, commit)  # as its pre-push hook would
        self.repository.git(*_PUSH, REMOTE, f"{commit}:refs/heads/{self.branch}")
        options = (f"--head={self.branch}", f"--base={self.base}", f"--title={_title(job)}")
        said = self.repository.run(
            "gh", "pr", "create", *options, "--body-file=-", stdin=body.encode()
        )
        return said.decode(errors="replace").strip().rpartition("\n")[2]

    def _check_submodules(self, patch: Snapshot) -> None:
        submodules = self.repository.submodules(self.repository.head)
        for path in patch:
            if inner := submodules.keys() & ancestors(self.repository.prefix + path):
                raise Refused(
                    f"{path} is in the submodule {inner.pop()}, and a branch of this repository "
                    "cannot hold a change to it. Apply the patch and commit it in the submodule."
                )

    def _test(self, run: ActiveRun, tree: str, baseline: Baseline, *, quoting: bool) -> None:
        """The patch was verified beside uncommitted changes, and the branch will lack those."""
        task, before = run.state.task, run.state.before
        command, each = run.context.tester.command or "false", task.test_timeout
        with self.repository.exported(tree) as workspace:
            for path, row in baseline.rows.items():
                # No commit has the ignored files that the policy includes, nor is meant to.
                if row.origin == "ignored" and not Folder(workspace).stat(path):
                    Folder(workspace).put(path, Content(baseline.read(path) or b"", row.mode))
            with run.sandboxes.build(workspace) as box:
                report = run_tests(box, command, timeout=task.suite_timeout, per_test_timeout=each)
        judgement = judge(None, report, excused=before.standing.excused if before else ())
        if not judgement.passed:
            advice = "It passes only with changes that are not committed; commit those first."
            reasons = judgement.reasons if quoting else [f"Without them: {report.summary}."]
            raise Refused(" ".join([advice, *reasons]))


def _check_filters(filtered: Filtered) -> None:
    """A commit must not hold in clear text what a filter such as git-crypt's keeps out of one."""
    advice = "Read the patch, then apply and commit it yourself."
    if filtered.rules:
        raise Refused(f"It changes {some(filtered.rules)}, which could turn a filter off. {advice}")
    if copies := [filtered.name(path) for path in filtered.copies]:
        raise Refused(
            f"It copies text from a file under a clean filter into {some(copies)}, "
            f"where a commit would show it. {advice}"
        )


def _check_name(repository: Repository, branch: str) -> None:
    odd = branch.startswith("-") or branch in ("HEAD", "@")
    if odd or not repository.agrees("check-ref-format", f"refs/heads/{branch}"):
        raise InputError(f"{branch!r} is not a valid name for a branch.")


def _check_free(branch: str, refs: str, where: str = "") -> None:
    """Git keeps branches as paths, so `a` and `a/b` cannot both exist."""
    for ref in refs.splitlines():
        other = ref.partition("refs/heads/")[2]
        if f"{other}/".startswith(f"{branch}/") or branch.startswith(f"{other}/"):
            raise InputError(f"There is already a branch {other}{where}. Choose another --branch.")


def _checked_base(repository: Repository, branch: str, base: str | None) -> str:
    if not (base := base or repository.git("branch", "--show-current")):
        raise InputError("No branch is checked out. Name the pull request's target with --base.")
    _check_name(repository, base)
    repository.run("gh", "auth", "status")
    heads = repository.git("ls-remote", "--heads", REMOTE)
    _check_free(branch, heads, f" on {REMOTE}")
    tips = {ref: commit for commit, ref in (line.split("\t") for line in heads.splitlines())}
    if not (tip := tips.get(f"refs/heads/{base}")):
        raise InputError(f"{REMOTE} has no branch {base}. Push it, or name another with --base.")
    # If the remote has moved on, its tip is unknown here, but the last one fetched is not.
    known = (tip, f"refs/remotes/{REMOTE}/{base}")
    if not any(repository.agrees("merge-base", "--is-ancestor", "HEAD", one) for one in known):
        raise InputError(
            f"HEAD has commits that {REMOTE}'s {base} lacks, and a pull request would publish them "
            "with the patch. Push them first, or check out that branch."
        )
    repository.git(*_PUSH, "--dry-run", REMOTE, f"HEAD:refs/heads/{branch}")
    return base


# A commit message cannot be fenced, and hosts obey what it says. So it holds only counts.
def _title(job: JobReport) -> str:
    if count := len(job.fixed):
        return f"Fix {count} failing test{'s' if count > 1 else ''}"
    passed = job.before and job.before.passed
    return "Apply a verified patch" if passed else "Fix the failing tests"


def _evidence(job: JobReport) -> str:
    sides = {"Before": job.before, "After": job.after}
    counts = (f"{side}: {tested.report.summary}." for side, tested in sides.items() if tested)
    return "\n".join(["Verified by jevbox in a fresh sandbox.", *counts])
