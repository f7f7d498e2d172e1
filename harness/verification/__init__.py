"""Running a project's tests so that the result can be believed, and comparing two such runs.

The event log imports `report`, so `running`, which needs a sandbox, is not imported here.
"""

from harness.verification.guarded import is_test_file
from harness.verification.judge import judge
from harness.verification.report import Failure, Finding, Judgement, Place, Report, brief

__all__ = [
    "Failure",
    "Finding",
    "Judgement",
    "Place",
    "Report",
    "brief",
    "is_test_file",
    "judge",
]
