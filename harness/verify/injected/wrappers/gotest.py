"""`go test` starts this in place of each package's test executable, in the package's folder.

Results are printed where a test can print too. So a pass counts only in a process that reached
the end of its tests, which it shows by writing the memory profile that it was asked for.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from contextlib import suppress

from ..shim import FOLDER
from .child import Ending, capture, say, watch
from .journal import SECONDS, SELECTED, SELECTING, SETTINGS, Journal, is_selected, relative
from .options import has, value, without
from .transcript import Transcript, places, readable, root

_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.M)
_PANIC = re.compile(r"^panic: .*", re.M)


def main(job_file: list[str], argv: list[str]) -> int:
    journal, job = Journal.of_job(job_file[0])
    package = Package(journal, [*job["runner"], argv[0]], argv[1:])
    code = package.test()
    journal.write(finished=package.folder)
    return code


def functions(folder: str) -> dict[str, str]:
    """The file that each test is in."""
    found: dict[str, str] = {}
    for name in sorted((n for n in os.listdir(folder) if n.endswith("_test.go")), reverse=True):
        with suppress(OSError), open(f"{folder}/{name}", "rb") as file:
            source = file.read().decode(errors="replace")
            found.update(dict.fromkeys(_FUNCTION.findall(source), relative(folder, name)))
    return found


class Package:
    def __init__(self, journal: Journal, command: list[str], arguments: list[str]) -> None:
        self.journal, self.command = journal, command
        self.folder = relative(".")
        self.files = functions(".")
        self.has_main = self.files.pop("TestMain", None) is not None
        self.pattern = value(arguments, "-test.run") or ""
        self.verbose = value(arguments, "-test.v") or "false"
        self.benchmarks = has(arguments, "-test.bench")
        self.seconds = float("inf") if self.benchmarks else SECONDS
        self.failed = False
        self.arguments = without(arguments, "-test.run", "-test.v")
        if SETTINGS["twice"]:
            self._set("-test.count", "2")
        if SETTINGS["backwards"]:
            self._set("-test.shuffle", "on")

    def _set(self, flag: str, setting: str) -> None:
        self.arguments = [f"{flag}={setting}", *without(self.arguments, flag)]

    def id(self, name: str) -> str:
        function, _, subtest = name.partition("/")
        return f"{self.files[function]}::{function}" + (f"[{subtest}]" if subtest else "")

    def test(self) -> int:
        names = None
        if SELECTING and not is_selected(self.folder):
            wanted = {test.partition("[")[0] for test in SELECTED}
            names = [name for name in self.files if self.id(name) in wanted]
        heard, ending, finished = self._run(names)
        if finished:
            return self._finish(heard, ending)
        if self.has_main and not (ending.code or heard.results or heard.running):
            for name in self.files if names is None else names:  # TestMain chose to run none
                self.journal.case(self.id(name), "skipped")
            return 0
        self._recover(heard, ending, self._listed() if names is None else names)
        if not self.failed:
            self.journal.unexplained()
        return 1

    def _finish(self, heard: Transcript, ending: Ending) -> int:
        if heard.results and "testing: warning: no tests to run" in heard.printed(""):
            self.journal.write(problem=f"{self.folder} printed results for tests that did not run.")
        self._report(heard)
        if ending.code and not self.failed:
            self.journal.unexplained()
        return ending.code or int(self.failed)

    def _recover(self, heard: Transcript, ending: Ending, left: list[str]) -> None:
        """Fail the test that ended the process, and run the others, until a process finishes."""
        doubted: list[str] = []
        while True:
            if len(heard.running) > 1 and value(self.arguments, "-test.parallel") != "1":
                self._set("-test.parallel", "1")
            elif not self._blame(heard, ending):
                return
            self._report(heard, failures_only=True)
            doubted += [n for n in left if n in heard.results and not heard.has_failed(n)]
            left = [name for name in left if name not in heard.results]
            while True:
                if not left:
                    left, doubted = doubted, []
                if not left:
                    return
                heard, ending, finished = self._run(left)
                if not finished:
                    break
                self._finish(heard, ending)
                left = []

    def _blame(self, heard: Transcript, ending: Ending) -> bool:
        """Whether one test is to blame. If not, the package is."""
        suspect = root(heard.current)
        if heard.has_failed(suspect) and _PANIC.search(heard.printed(heard.current)):
            return True
        if heard.running:
            suspect = suspect if suspect in heard.running else min(heard.running)
            heard.fail(suspect, str(ending))
            if self.verbose != "false":
                say(f"{ending}\n--- FAIL: {suspect} (0.00s)\n")
            if ending.hung:  # one bug often hangs many tests
                self.seconds = max(SECONDS / 10, 1)
            return True
        trace = f"{ending}\n{readable(heard.printed(heard.current))}"
        say(f"{ending}\n")
        self.failed = True
        self.journal.case(self.folder, "error", _message(trace), trace, places(trace))
        return False

    def _listed(self) -> list[str]:
        pattern = self.pattern.partition("/")[0] or "."
        listing = capture([*self.command, f"-test.list={pattern}", *self.arguments]).stdout
        return [name for name in dict.fromkeys(listing.split()) if name in self.files]

    def _run(self, names: list[str] | None) -> tuple[Transcript, Ending, bool]:
        """None is whatever the user asked for. Also says whether the tests reached their end."""
        pattern = self.pattern
        if names is not None:
            pattern = f"^({'|'.join(names)})$" + "".join(pattern.partition("/")[1:])
        heard = Transcript(self.files)
        shown = self.verbose != "false" or self.benchmarks

        def hear(line: str) -> bool:
            if shown:
                say(line)
            return heard.hear(line)

        profile = f"{FOLDER}/{os.getpid()}.profile"
        ours = [f"-test.run={pattern}", f"-test.memprofile={profile}"]
        ours.append(f"-test.v={'true' if self.verbose == 'false' else self.verbose}")
        ending = watch([*self.command, *ours, *self.arguments], self.seconds, hear)
        finished = os.path.exists(profile) and not heard.running
        with suppress(OSError):
            os.remove(profile)
        if not shown:
            say(readable(heard.printed("")))
        return heard, ending, finished

    def _report(self, heard: Transcript, failures_only: bool = False) -> None:
        failing = defaultdict(list)  # each test's failed subtests, after itself
        for name in filter(heard.has_failed, heard.results):
            for end in re.finditer("/|$", name):
                failing[name[: end.start()]].append(name)
        for name, (outcome, seconds) in heard.results.items():
            trace = ""
            if outcome == "failed":
                if not heard.has_failed(root(name)):
                    continue  # a test that was meant to fail, run by one that passed
                self.failed = True
                trace = "".join(
                    f"--- FAIL: {each}\n{readable(heard.printed(each))}" for each in failing[name]
                )
                if name == root(name) and self.verbose == "false":
                    say(trace)
            elif failures_only:
                continue
            found = places(heard.printed(name))[::-1] if outcome == "skipped" else places(trace)
            self.journal.case(self.id(name), outcome, _message(trace), trace, found, seconds)


def _message(trace: str) -> str:
    if panic := _PANIC.search(trace):
        return panic[0]
    return re.sub(r"^--- FAIL: .*\n", "", trace, flags=re.M).strip()
