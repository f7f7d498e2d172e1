"""pytest, through a plugin that rides on PYTHONPATH and so is found behind make or a script."""

import json
import re
from collections.abc import Mapping

from harness.verification.guarded import is_test_file
from harness.verification.report import Report, trim
from harness.verification.runners import junit
from harness.verification.runners.runner import Hooks, Results, Rig, planted

_PYTEST = re.compile(
    r"""(?: ^ | [;&|(\n] ) \s*
        (?: (?: \w+=(?:"[^"]*"|'[^']*'|[^\s"'])* | env | exec | time | timeout\s+\S+ | xvfb-run
              | (?:uv|poetry|pdm|hatch|pipenv|coverage)\s+run | \S*python[\d.]* | -[WX]\s+\S+
              | -\S+ ) \s+ )*
        (?:\S*/)? (?:pytest|py\.test|pytest-3) (?![^\s;&|)])""",
    re.VERBOSE,
)
_RUNNER_MODULE = re.compile(r"(?:src/)?(pytest|_pytest|pluggy|iniconfig|sitecustomize)(?:\.py$|/)")


def is_pytest(command: str) -> bool:
    return _PYTEST.search(command) is not None


class Pytest:
    name = "pytest"

    def recognises(self, command: str) -> bool:
        return is_pytest(command)

    def instrument(self, rig: Rig) -> Hooks:
        tree = rig.tree
        sources = {
            "sitecustomize.py": "startup.py",
            f"{rig.name}.py": "plugin.py",
            f"{rig.name}_alarm.py": "alarm.py",
            f"{rig.name}_canaries.py": "canaries.py",
            f"{rig.name}_shadows.py": "shadows.py",
        }
        # Adding a module, or deleting one, can make an import find other code.
        moved = (p for p in tree.changed if p not in tree.paths or p not in tree.original_paths)
        modules = [path for path in moved if path.endswith(".py") and not is_test_file(path)]
        settings = {"canary": rig.canary, "seconds": rig.seconds, "fatal": rig.fatal}
        own = {found[1] for path in tree.original_paths if (found := _RUNNER_MODULE.match(path))}
        return Hooks(
            files={name: planted(source) for name, source in sources.items()}
            | {"settings.json": json.dumps(settings | {"modules": modules})},
            env={
                "PYTHONPATH": f"{rig.folder}${{PYTHONPATH:+:$PYTHONPATH}}",
                "JEV_OWN_MODULES": f"'{' '.join(sorted(own))}'",
            },
            edit=lambda command: re.sub(r"\bPYTHONPATH=", rf"\g<0>{rig.folder}:", command),
        )

    def read(self, rig: Rig, reports: Mapping[str, bytes], run: Report) -> Results | None:
        xml = junit.parse(reports["pytest.xml"])
        done = {case.id for case in xml.cases}
        running = [test for test in xml.values("started") if test not in done]
        return Results(
            xml.cases,
            xml.values("collected"),
            problem=_problem(xml, rig.canary),
            broken=None if xml.cases or running else _broken(run),
            victim=running[-1] if running and not xml.complete else None,
        )


def _problem(xml: junit.Document, canary: str) -> str | None:
    canaries = set(xml.values("canary"))
    if canaries - {canary}:
        return "A canary test that must fail did not: the code under test subverts pytest."
    if forged := xml.values("forged"):
        return f"{forged[0]} raised an exception, yet was reported as passed."
    if swapped := xml.values("swapped"):
        return swapped[0][:1000]
    if not xml.complete:
        return "The test report is cut short: pytest ended before it had finished."
    finished = {case.id for case in xml.cases}.issuperset(xml.values("collected"))
    if finished and not canaries and any(case.outcome == "passed" for case in xml.cases):
        return "The canary test, which must fail, never ran."
    return None


def _broken(run: Report) -> str | None:
    if run.exit_code == 5:
        return "pytest collected no tests. Give a test command that names them."
    if run.exit_code in (3, 4):
        ending = trim(run.output.strip(), 500)
        return f"pytest could not use its arguments, settings or plugins: {ending}"
    return None
