"""The CI job: turn failing tests into a verified patch, or verify a patch from elsewhere."""

from harness.fix.jobs import fix_task, verify_task

__all__ = ["fix_task", "verify_task"]
