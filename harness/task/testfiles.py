"""Which files decide what the tests say, and so must not be changed by a patch that fixes them."""

import re
from functools import cache

CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rs", ".go")
_TEST_FILE = re.compile(
    r"""
      (^|/) ( tests? | (unit|integration|functional|e2e)[_-]?tests? | test_?suite | __tests__
            | (\w+[_-])?test[_-]?(data|cases) | __snapshots__ | __mocks__ | __fixtures__ ) /
    | ^ (testing | specs? | fixtures | t) /
    | (^|/) ( test_[^/]*\.(py|txt|rst) | tests?\.(py|[cm]?[jt]s) | tests\.rs | conftest\.py
            | test-[^/]*\.[cm]?[jt]s ) $
    | ( _tests?\.(py|go|rs) | [._-](test|spec)\.[cm]?[jt]sx? | _spec\.rb | \.snap ) $
    """,
    re.VERBOSE | re.IGNORECASE,
)

PRESET = "ci-fix"  # it lists the settings of test runners
# A new file of these names would replace or hook pytest.
_RUNNER = (
    *("**/_pytest", "**/_pytest.*"),
    *("**/pytest.py", "**/pytest/__init__.py", "**/pytest/__main__.py"),
    *("**/*.pth", "**/*.dist-info/**", "**/entry_points.txt"),
)
LINTER_SETTINGS = tuple(
    f"**/{name}"
    for name in (
        *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", ".flake8", "pyrightconfig.json"),
        *("clippy.toml", ".clippy.toml", "tsconfig*.json", "eslint.config.*", ".eslint*"),
        *(".gitignore", ".ignore"),
    )
)


def is_test_file(path: str) -> bool:
    """Whether the path is, by the usual conventions, a test or a test's data."""
    return _TEST_FILE.search(path) is not None


@cache
def runner_settings() -> tuple[str, ...]:
    """Globs for the files that set a test runner up, or could pose as one."""
    from sandbox.policy import Policy

    return (*_RUNNER, *(rule.text for rule in Policy.load(PRESET).rules["protect"]))
