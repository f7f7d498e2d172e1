"""A job as JUnit XML. No I/O.

The first case is the job itself, so a report is never green for a job that was not: a cheat can
make every test that remains pass.
"""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.fix.job_report import JobReport

_TAGS = {"failed": "failure", "needs_review": "failure", "error": "error"}  # else a skip
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(job: JobReport) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="jevbox")
    case = SubElement(suite, "testcase", classname="jevbox", name="outcome")
    if job.outcome.exit_code:
        tag = _TAGS.get(job.outcome, "error")
        SubElement(case, tag, message=job.outcome).text = "\n".join(
            [job.reason, *map(str, job.state.findings if job.state else ())]
        )

    if tested := job.after or job.before:
        before = job.before
        flaky, old = (set(before.flaky), set(before.old)) if before else (set(), set())
        failures = {failure.id: failure for failure in tested.report.failures}
        for test, outcome in tested.report.tests.items():
            file, _, name = test.partition("::")
            case = SubElement(suite, "testcase", classname=file, name=name or file)
            if test in flaky:
                SubElement(case, "skipped", message="flaky")
            elif test in old and outcome != "passed":
                SubElement(case, "skipped", message="old failure")
            elif outcome != "passed":
                remark = SubElement(case, _TAGS.get(outcome, "skipped"), message=outcome)
                if failure := failures.get(test):
                    remark.set("message", failure.message)
                    remark.text = failure.trace

    suite.set("tests", str(len(suite)))
    for attribute, tag in _COUNTED.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
