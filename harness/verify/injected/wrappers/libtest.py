"""Cargo starts this in place of each test executable, which Rust's libtest drives.

Results come from libtest's `--logfile`, not from the output, in which a test can print anything.
"""

from __future__ import annotations

import mmap
import os
import re
from collections import deque
from typing import Any

from ..shim import FOLDER
from .child import Ending, capture, hand_over, say, watch
from .journal import SECONDS, SELECTED, SELECTING, SETTINGS, Journal, is_selected, relative
from .options import grouped, without

FAILED = 101
IN_LIBTEST = "Write logs to the specified file"  # in every executable that has it
_VALUED = ("--skip", "--test-threads", "--color", "--format", "--shuffle-seed", "-Z")
_SECTION = re.compile(r"^(?:---- (.+) stdout ----|failures:|successes:)\n", re.M)
_PLACE = re.compile(r"(?:panicked at (?:'.*', )?|^\s+at |--> )(\S+\.rs:\d+)", re.M)
_PANIC = re.compile(r"panicked at .*:\n((?:.+\n){1,4})")
_FRAMING = re.compile(
    r"^(running 1 test\n|test \S+ .*\.\.\. |FAILED\n|failures:\n(    .*\n)?|test result: .*)", re.M
)
_NOISE = re.compile(r"warning: `--logfile` is deprecated|note: run with `RUST_BACKTRACE=1`")


def take_job(path: str) -> tuple[Journal, dict[str, Any]]:
    """Also puts the environment back, for a cargo that the tests start."""
    journal, job = Journal.of_job(path)
    for name, was in job["env"].items():
        if was is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = was
    return journal, job


def main(job_file: list[str], argv: list[str]) -> int:
    journal, job = take_job(job_file[0])
    command, arguments = [*job["runner"], argv[0]], argv[1:]
    source = job["targets"].get(os.path.realpath(argv[0]))
    if source is None:
        hand_over([*command, *arguments])
    if not (is_selected(source) or any(test.startswith(f"{source}::") for test in SELECTED)):
        return 0
    if _has_libtest(argv[0]):
        return Target(journal, job["root"], source, command, arguments).test()
    output: deque[str] = deque(maxlen=200)

    def hear(line: str) -> None:
        say(line)
        output.append(line)

    # With `harness = false` there is one program, and only its exit code.
    if is_selected(f"{source}::main"):
        code = watch([*command, *arguments], float("inf"), hear).code
        outcome, trace = ("failed", "".join(output)) if code else ("passed", "")
        record(journal, job["root"], f"{source}::main", outcome, trace)
        return code
    return 0


def _has_libtest(executable: str) -> bool:
    """Cargo's messages do not say which targets have a harness."""
    with open(executable, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(IN_LIBTEST.encode()) >= 0


def record(journal: Journal, root: str, test: str, outcome: str, trace: str, why: str = "") -> None:
    places = [relative(root, place) for place in _PLACE.findall(trace)]
    panic = _PANIC.search(trace)
    journal.case(test, outcome, why or (panic[1] if panic else trace).strip(), trace, places)


class Target:
    """The tests of one executable."""

    compiling = 0.0  # seconds that a test may spend before it runs

    def __init__(
        self, journal: Journal, root: str, source: str, command: list[str], arguments: list[str]
    ) -> None:
        self.journal, self.root, self.source, self.command = journal, root, source, command
        self.arguments = without(arguments, "--logfile", flags=["--fail-fast"])
        groups = grouped(self.arguments, _VALUED)
        unfiltered = [word for g in groups if g[0].startswith("-") and g[0] != "--" for word in g]
        self.options = without(unfiltered, flags=["--exact"])
        self.ids: dict[str, str] = {}  # by libtest's name
        self.failed = False
        self.seconds = SECONDS

    def test(self) -> int:
        plain = without(self.arguments, "--format", flags=["-q", "--quiet"])
        listing = capture(self.argv(["--list", *plain]))
        if listing.code or not re.search(r"^\d+ tests?, \d+ benchmarks?$", listing.stdout, re.M):
            return self.unlisted(listing.code, listing.stdout + listing.stderr)
        self.ids = self.identify(re.findall(r"^(.+): (?:test|benchmark)$", listing.stdout, re.M))
        names = [name for name, test in self.ids.items() if is_selected(test)]
        self.journal.write(collected=[self.ids[name] for name in names])
        if SELECTING and not names:
            return 0
        code = self.run_all(names)
        if code and not self.failed:
            self.journal.unexplained()
        return code or FAILED * self.failed

    def unlisted(self, code: int, output: str) -> int:
        say(output)
        if "Unrecognized option" in output:
            self.journal.unexplained()
        else:
            record(self.journal, self.root, self.source, "error", output or str(Ending(code)))
        return code or FAILED

    def argv(self, arguments: list[str]) -> list[str]:
        return [*self.command, *arguments]

    def identify(self, names: list[str]) -> dict[str, str]:
        return {name: f"{self.source}::{name}" for name in names}

    def only(self, names: list[str]) -> list[str]:
        return [*self.options, "--exact", *names]

    def run_all(self, names: list[str]) -> int:
        if SETTINGS["backwards"]:  # stable libtest has one order, so each gets its own process
            return max([self._run_alone(name) for name in reversed(names)])
        outcomes, output, ending = self.run(self.only(names) if SELECTING else self.arguments)
        left = [name for name in names if name not in outcomes]
        if not left:
            self.report(outcomes, output)
            return ending.code
        # The process died. Traces are printed at the end, so those that failed are run again too.
        self.report({name: was for name, was in outcomes.items() if was != "failed"}, "")
        if ending.hung and len(left) == 1:
            self.fail(left.pop(), ending, "")
        for name in (name for name in names if outcomes.get(name) == "failed"):
            if not self._run_alone(name):
                self.report({name: "failed"}, "")
        codes = [self._run_alone(name) for name in left]
        if not (ending.hung or any(codes)):
            self.journal.unexplained()
        return 0 if ending.hung else ending.code or FAILED

    def _run_alone(self, name: str) -> int:
        uncaptured = without(self.only([name]), flags=["--nocapture", "--no-capture"])
        outcomes, output, ending = self.run([*uncaptured, "--nocapture"], shown=False)
        outcome = outcomes.get(name)
        trace = _FRAMING.sub("", output)
        if outcome is None:
            self.fail(name, ending, trace.strip())
        elif outcome == "failed":
            self.failed = True
            say(f"{trace.strip()}\n")
            record(self.journal, self.root, self.ids[name], outcome, trace.strip() + "\n")
        else:
            say(f"test {name} ... {'ok' if outcome == 'passed' else 'ignored'}\n")
            self.report(outcomes, "")
        return FAILED if outcome is None else ending.code

    def fail(self, name: str, ending: Ending, output: str) -> None:
        self.failed = True
        if ending.hung:  # one bug often hangs many tests
            self.seconds = max(SECONDS / 10, 1)
        trace = f"{ending}\n{output}".strip()
        say(f"test {name} ... FAILED\n{trace}\n")
        record(self.journal, self.root, self.ids[name], "failed", trace, str(ending))

    def run(self, arguments: list[str], shown: bool = True) -> tuple[dict[str, str], str, Ending]:
        outcomes: dict[str, str] = {}
        output: deque[str] = deque(maxlen=100_000)

        def hear(line: str) -> None:
            if not _NOISE.match(line):
                output.append(line)
                if shown:
                    say(line)

        def hear_result(line: str) -> bool:
            # "ok NAME", or "failed: MESSAGE NAME", where the message may have several lines.
            words = line.rstrip("\n").split(" ")
            endings = (" ".join(words[at:]) for at in range(max(1, len(words) - 20), len(words)))
            name = next((name for name in endings if name in self.ids), None)
            if name is None or outcomes.get(name) == "failed":
                return False
            if line.startswith("ignored"):
                outcomes[name] = "skipped"
            elif line == f"ok {name}\n":
                outcomes[name] = "passed"
            else:
                outcomes[name] = "failed"
            return True

        log = f"{FOLDER}/{os.getpid()}.fifo"
        os.mkfifo(log)
        with open(log, "r+b", buffering=0) as pipe:
            argv = self.argv(["--logfile", log, *arguments])
            ending = watch(argv, self.seconds + self.compiling, hear, {pipe.fileno(): hear_result})
        os.remove(log)
        return outcomes, "".join(output), ending

    def report(self, outcomes: dict[str, str], output: str) -> None:
        parts = _SECTION.split(output)
        traces = {parts[at]: parts[at + 1] for at in range(1, len(parts), 2)}
        for name, outcome in outcomes.items():
            trace = ""
            if outcome == "failed":
                self.failed = True
                trace = self.trace(name, traces.get(name) or _uncaptured(name, output))
            record(self.journal, self.root, self.ids[name], outcome, trace)

    def trace(self, name: str, printed: str) -> str:
        return printed.strip() + "\n"


def _uncaptured(name: str, output: str) -> str:
    """With `--nocapture` a test's output has no heading, but a panic names its thread."""
    panic = re.search(
        rf"thread '{re.escape(name)}'.* panicked at .*\n(?:(?!test ).+\n){{0,30}}", output
    )
    return panic[0] if panic else "The test failed."
