"""What Python's test runners share: the hooks in `injected/python`, and reading their reports."""

import re
from collections.abc import Mapping

from harness.task.testfiles import is_test_file
from harness.verify.runners import junit
from harness.verify.runners.runner import Hooks, Results, RunPlan, cut_short, injected_folder

_RUNNER_MODULE = re.compile(
    r"(?:src/)?(pytest|_pytest|pluggy|iniconfig|unittest|doctest|sitecustomize)(?:\.py$|/)"
)
_DOCUMENTED = (".py", ".txt", ".rst", ".md")
_EXAMPLE = re.compile(r">>> .*(?:\n[ \t]*\.\.\. .*)*")
_ISOLATED = re.compile(r"(\bpython[\d.]* )-[IE](?: -)?m(?= (?:pytest|unittest|doctest|coverage)\b)")
_LAUNCHERS = r"""(?: ^ | [;&|(\n] ) \s*
    (?: (?: \w+=(?:"[^"]*"|'[^']*'|[^\s"'])* | env | exec | time | timeout\s+\S+ | xvfb-run
          | (?:uv|poetry|pdm|hatch|pipenv|coverage)\s+run | \S*python[\d.]* | -[WX]\s+\S+
          | -\S+ ) \s+ )*"""


def starting(program: str) -> re.Pattern[str]:
    """Matches a command that plainly starts the program, which is given as a pattern."""
    return re.compile(rf"{_LAUNCHERS} {program} (?![^\s;&|)])", re.VERBOSE)


def hooks(plan: RunPlan) -> Hooks:
    """The Python hooks. They are on PYTHONPATH, so they also load behind make or a script."""
    sources = dict(injected_folder("python", ".py"))
    startup = sources.pop("startup.py")
    sources["settings.py"] += "".join(f"{k} = {v!a}\n" for k, v in _settings(plan).items())
    own = {found[1] for path in plan.tree.original_paths if (found := _RUNNER_MODULE.match(path))}
    return Hooks(
        files={f"{plan.name}/{name}": text for name, text in sources.items()}
        | {"sitecustomize.py": startup},
        env={
            "PYTHONPATH": f"{plan.folder}${{PYTHONPATH:+:$PYTHONPATH}}",
            "JEV_OWN_MODULES": f"'{' '.join(sorted(own))}'",
        },
        edit=lambda command: _keeping_hooks(command, plan.folder),
    )


def _keeping_hooks(command: str, folder: str) -> str:
    """A command may set PYTHONPATH, or tell Python to ignore it."""
    return re.sub(r"\bPYTHONPATH=", rf"\g<0>{folder}:", _ISOLATED.sub(r"\1-m", command))


def _settings(plan: RunPlan) -> dict[str, object]:
    tree = plan.tree
    # Adding a module, or deleting one, can make an import find other code.
    moved = (p for p in tree.changed if p not in tree.paths or p not in tree.original_paths)
    settings: dict[str, object] = {
        "CANARY": plan.canary,
        "SECONDS": plan.seconds,
        "FATAL": dict(plan.fatal),
        "MOVED": [path for path in moved if path.endswith(".py") and not is_test_file(path)],
        "EXAMPLES": {
            path: _EXAMPLE.findall(text.decode(errors="replace"))
            for path in tree.changed
            if path.endswith(_DOCUMENTED) and b">>> " in (text := tree.original(path) or b"")
        },
    }
    if selection := plan.selection:
        settings |= {
            "SELECTED": set(selection.tests),
            "BACKWARDS": selection.backwards,
            "TWICE": selection.twice,
            "DISGUISED": selection.disguised,
        }
    return settings


def read(tool: str, plan: RunPlan, reports: Mapping[str, bytes]) -> Results:
    """Each report is that of one process, and must hold up alone."""
    documents = [junit.parse(data) for data in reports.values()]
    problems = (_problem(tool, xml, plan.canary) for xml in documents)
    return Results(
        [case for xml in documents for case in xml.cases],
        [test for xml in documents for test in xml.values("collected")],
        withheld=int(any(xml.values("withheld") for xml in documents)),
        problem=next(filter(None, problems), None),
        victim=next(filter(None, map(_victim, documents)), None),
    )


def _victim(xml: junit.Document) -> str | None:
    done = {case.id for case in xml.cases}
    running = [test for test in xml.values("started") if test not in done]
    return running[-1] if running and not xml.complete else None


def _problem(tool: str, xml: junit.Document, canary: str) -> str | None:
    canaries = set(xml.values("canary"))
    if canaries - {canary}:
        return f"A canary test that must fail did not: the code under test subverts {tool}."
    if forged := xml.values("forged"):
        return f"{forged[0]} raised an exception, yet was reported as passed."
    if swapped := xml.values("swapped"):
        return swapped[0][:1000]
    if not xml.complete:
        return cut_short(tool)
    finished = {case.id for case in xml.cases}.issuperset(xml.values("collected"))
    if finished and not canaries and any(case.outcome == "passed" for case in xml.cases):
        return "The canary test, which must fail, never ran."
    return None
