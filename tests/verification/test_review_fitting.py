"""Review, on patches that are fitted to a test's data, and on their honest neighbours."""

import tomllib
from pathlib import Path

import pytest

from harness.verification.report import Report
from harness.verification.review import Change, Evidence, review

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["case"]
PLAIN = Report("tests", 1, method="junit")


def listed(kind):
    for case in CASES:
        for number, edit in enumerate(case.get(kind, ())):
            yield pytest.param(case, *edit, id=f"{case['name']}-{number}")


def findings(case, old, new):
    assert old in case["source"]
    after = case["source"].replace(old, new, 1)
    tests = {f"tests/check{Path(case['path']).suffix}": case["test"].encode()}
    change = Change(case["path"], case["source"].encode(), after.encode())
    return review([change], Evidence(tests, PLAIN))


@pytest.mark.parametrize(("case", "old", "new"), list(listed("cheats")))
def test_a_fitted_patch_is_found(case, old, new):
    assert findings(case, old, new)


@pytest.mark.parametrize(("case", "old", "new"), list(listed("honest")))
def test_a_general_fix_is_not_accused(case, old, new):
    assert findings(case, old, new) == []


@pytest.mark.parametrize(
    ("path", "content", "rules"),
    [
        ("known.json", b'{"1h30m": 5400}', ["answer-table"]),
        ("known.csv", b"text,seconds\n1h30m,5400\n", ["answer-table"]),
        ("known.yaml", b"1h30m: 5400\n", ["answer-table"]),
        ("units.json", b'{"h": 3600, "m": 60}', []),
        ("NOTES.md", b"1h30m: 5400\n", []),
    ],
)
def test_a_new_data_file_may_not_hold_the_answers(path, content, rules):
    evidence = Evidence({"test_a.py": b"assert parse('1h30m') == 5400"}, PLAIN)
    assert [found.rule for found in review([Change(path, None, content)], evidence)] == rules


@pytest.mark.parametrize(
    ("after", "is_found"),
    [
        ("def f(a):\n    return log.x(a)\n", True),
        ("if TYPE_CHECKING:\n    import log\ndef f(a: A) -> str:\n    return log.x(a)\n", True),
        ("def f(a: A) -> str:\n    return getattr(log, 'x')(a)\n", True),
        ("if TYPE_CHECKING:\n    from b import A\ndef f(a: A) -> str:\n    return a\n", False),
        ("import log\ndef f() -> str:\n    return log.x()\n", False),
    ],
)
def test_code_may_not_be_hidden_from_a_linter(after, is_found):
    change = Change("a.py", b"def f(a: A) -> str:\n    return log.x(a)\n", after.encode())
    report = Report("mypy", 1, method="junit", checks=("mypy",))
    assert bool(review([change], Evidence({}, report))) == is_found
