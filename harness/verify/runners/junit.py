"""Reading JUnit XML that untrusted code may have written, or left half written. No I/O."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from harness.eventlog.report import FAILING, Report, TestStatus
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.runner import Case, Hooks, Results, Runner, RunPlan

MAX_DEPTH = 64
_CHUNK = 1 << 16
_NOT_XML = re.compile(r"<\?xml\s[^>]{0,200}>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_RESULTS: dict[str, TestStatus] = {"error": "error", "failure": "failed", "skipped": "skipped"}


@dataclass
class Document:
    cases: list[Case] = field(default_factory=list)
    properties: list[tuple[str, str]] = field(default_factory=list)
    complete: bool = True

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.properties if key == name]


class JUnit(Runner):
    """Any command that writes JUnit XML to `$JEV_JUNIT`."""

    name = "junit"
    pattern = re.compile("JEV_JUNIT")

    def instrument(self, plan: RunPlan) -> Hooks:
        return Hooks(env={"JEV_JUNIT": f"{plan.reports}/junit.xml"})

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results:
        xml = parse(reports.get("junit.xml", b""))
        problem = None
        if not xml.complete:
            problem = "The test report is cut short or is not valid JUnit XML."
        elif not xml.cases:
            problem = "The test report lists no tests."
        cases = (_unless_hollow(case, plan.tree) for case in xml.cases)
        return Results(list(told_apart(cases, plan.tree)), problem=problem)


def told_apart(cases: Iterable[Case], tree: Tree) -> Iterator[Case]:
    """Many runners let two tests share a name, and name a file that fails to load as a test."""
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.id] += 1
        if case.outcome in FAILING and case.id.rpartition("::")[2] in tree.paths:
            case = replace(case, outcome="error", kind="collection")
        yield case if seen[case.id] == 1 else replace(case, id=f"{case.id} #{seen[case.id]}")


def _unless_hollow(case: Case, tree: Tree) -> Case:
    """node reports a file that exits before it declares any test as one passing test."""
    if case.outcome == "passed" and b"node:test" in (tree.original(case.id) or b""):
        return replace(case, outcome="skipped")
    return case


def parse(data: bytes) -> Document:
    """Everything up to the first fault. `complete` says that there was none."""
    results = Document()
    parents: list[Element] = []
    promised = 0
    try:
        for event, element in _events(data):
            if event == "start":
                parents.append(element)
                if len(parents) > MAX_DEPTH:
                    raise ParseError
                continue
            parents.pop()
            if element.tag == "testcase":
                results.cases.append(_case(element, parents))
                element.clear()
            elif element.tag == "property":
                results.properties.append((element.get("name", ""), element.get("value", "")))
            elif len(parents) == 1 and re.fullmatch(r"[0-9]{1,9}", element.get("tests", "")):
                promised += int(element.attrib["tests"])
    except ParseError:
        results.complete = False
    if len(results.cases) < promised:
        results.complete = False
    return results


def _events(data: bytes) -> Iterator[tuple[str, Element]]:
    # Inside a root of our own, a DOCTYPE is a syntax error: no entity can be declared.
    text = f"<report>{_NOT_XML.sub('', data.decode('utf-8-sig', 'replace'))}</report>"
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    for start in range(0, len(text), _CHUNK):
        parser.feed(text[start : start + _CHUNK])
        yield from cast("Iterator[tuple[str, Element]]", parser.read_events())
    parser.close()
    yield from cast("Iterator[tuple[str, Element]]", parser.read_events())


def _case(element: Element, parents: list[Element]) -> Case:
    suites = [suite.get("name", "") for suite in parents if suite.tag == "testsuite"]
    names = [element.get("file", ""), *suites, element.get("classname", "")]
    # node --test gives every case the class "test".
    scope = [name for name in dict.fromkeys(names) if name not in ("", "test")]
    found = (child for tag in _RESULTS for child in element.findall(tag))
    result = next(found, Element("passed"))
    outcome = _RESULTS.get(result.tag, "passed")
    kind = result.get("type", "")
    return Case(
        id="::".join([*scope, element.get("name", "")]).removeprefix("/workspace/"),
        outcome="xfail" if outcome == "skipped" and kind.endswith(("xfail", "todo")) else outcome,
        message=result.get("message", ""),
        trace=result.text or "",
        kind=kind,
        places=element.get("places", ""),
        seconds=_seconds(element.get("time", "")),
    )


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0
