"""Cargo starts this in place of rustdoc, which runs a library's doctests through libtest."""

from __future__ import annotations

import re
from collections import Counter

from .child import hand_over
from .journal import SELECTED, SELECTING, is_selected, relative
from .libtest import FAILED, Target, take_job
from .options import grouped, without

_NAME = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")


def main(job_file: list[str], arguments: list[str]) -> int:
    journal, job = take_job(job_file[0])
    groups = list(grouped(arguments, ["--test-args"]))
    sources = [g[0] for g in groups if g[0].endswith(".rs") and not g[0].startswith("-")]
    if "--test" not in arguments or not sources:
        hand_over([job["rustdoc"], *arguments])
    source = relative(sources[0])
    wanted = is_selected(source) or any(t.startswith(f"{source}::doctest") for t in SELECTED)
    if not wanted:
        return 0
    given = [word for group in groups if group[0] == "--test-args" for word in group[1].split()]
    command = [job["rustdoc"], *without(arguments, "--test-args", "--test-runtool", "--runtool")]
    return Doctests(journal, job["root"], source, command, given).test()


class Doctests(Target):
    """rustdoc gives each doctest a process of its own, so only a hang stops the others."""

    compiling = 10.0

    def argv(self, arguments: list[str]) -> list[str]:
        return [*self.command, *(f"--test-args={word}" for word in arguments)]

    def identify(self, names: list[str]) -> dict[str, str]:
        """A name holds a line number, which a patch may shift. An item's doctests are counted."""
        ids = {}
        seen: Counter[str] = Counter()
        for name in sorted(set(names), key=_parsed):
            item = _parsed(name)[2]
            seen[item] += 1
            count = f"#{seen[item]}" if seen[item] > 1 else ""
            ids[name] = " ".join(filter(None, (f"{self.source}::doctest", item, count)))
        return {name: ids[name] for name in names}

    def only(self, names: list[str]) -> list[str]:
        """rustdoc splits a filter at its spaces, so each name's rarest word has to do."""
        everything = "\n".join(self.ids)
        rarest = {min(name.split(), key=everything.count) for name in names}
        return [*self.options, *sorted(rarest)]

    def run_all(self, names: list[str]) -> int:
        arguments = self.only(names) if SELECTING else self.arguments
        while True:
            outcomes, output, ending = self.run(arguments)
            self.report(outcomes, output)
            names = [name for name in names if name not in outcomes]
            if not (ending.hung and names):
                return 0 if ending.hung else ending.code
            first, *names = names  # they start in order, so this one had its time
            self.fail(first, ending, self.trace(first, ""))
            if not names:
                return FAILED
            arguments = self.only(names)

    def trace(self, name: str, printed: str) -> str:
        """A panic's own line is counted from the start of the example, so it misleads."""
        file, line, _ = _parsed(name)
        return f"--> {file}:{line} (where the doctest starts)\n{printed.strip()}\n"


def _parsed(name: str) -> tuple[str, int, str]:
    found = _NAME.match(name)
    return (found[1], int(found[3]), found[2]) if found else ("", 0, name)
