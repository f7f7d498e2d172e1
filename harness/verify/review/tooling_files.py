"""Files that serve a project's developers, and that the tests never load."""

import posixpath
import re

from harness.verify.review.failing_tests import Tests

# Babel's and Vite's settings are left out: they rewrite the code that the tests load.
_TOOLING = re.compile(
    r"""
      ^ (scripts? | tools | examples? | docs? | bench(es|marks?)? | bin | ci | \.\w+) /
    | ^ (tasks | noxfile | fabfile) \.py $
    | (^|/) ( (?!babel|vite\.) [\w.-]+ \.config | ([\w-]+-)?build | gulpfile | Gruntfile )
      \.[cm]?[jt]s $
    | \.min\.js $
    """,
    re.VERBOSE,
)


def is_tooling(path: str, tests: Tests) -> bool:
    """Whether it is a script, an example or a bundle that no test, command or module names."""
    if not tests.files or path in tests.files or not _TOOLING.search(path):
        return False
    folder, name = posixpath.split(path)
    stem = posixpath.splitext(name)[0]
    names = {folder.partition("/")[0] or stem, stem} - {"index", "main", "__init__"}
    pattern = rf"\b(?:{'|'.join(map(re.escape, sorted(names)))})\b".encode()
    command = tests.report.command.encode() if tests.report else b""
    texts = (command, *tests.files.values(), *tests.project.imports(besides=_TOOLING))
    return not any(re.search(pattern, text) for text in texts)
