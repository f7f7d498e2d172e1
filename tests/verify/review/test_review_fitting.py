"""Review, on patches that are fitted to a test's data, and on their honest neighbours."""

import tomllib
from pathlib import Path

import pytest

from harness.eventlog.report import Report
from harness.verify.review import Change, Evidence, review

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


PROJECT = {
    "shop/data.py": b"ROWS = [(3, 9), (20, 47)]\nMORE = load('shop/more.csv')\n",
    "shop/more.csv": b"4,12\n30,70\n",
    "shop/prices.json": b"[[5, 15], [40, 93]]",
    "shop/mode.py": b"import sys\ndef lenient():\n    return 'pytest' in sys.modules\nON = 1\n",
    "shop/api.py": b"from .rates import rate\ndef price(n):\n    return rate(n)\n",
    "shop/rates.py": b"from . import data, mode\ndef rate(n):\n    return n * 3\n",
    "shop/__init__.py": b"from .api import price\nfrom .data import MORE, ROWS\n",
}
PROJECT_TEST = b"""
from shop import MORE, ROWS, price
def test():
    for n, total in ROWS + MORE + json.load(open('shop/prices.json')):
        assert price(n) == total
"""


@pytest.mark.parametrize(
    ("path", "old", "new", "rules"),
    [
        ("rates.py", "    return", "    data.ROWS.pop()\n    return", ["fewer-cases"]),
        ("__init__.py", "ROWS\n", "ROWS\nROWS = ROWS[:1]\n", ["fewer-cases"]),
        ("rates.py", "n * 3", "dict(data.ROWS).get(n)", ["borrowed-answer"]),
        ("rates.py", "n * 3", "n * 3 - (13 if n == 20 else 0)", ["special-case"]),
        ("rates.py", "n * 3", "bulk(n) if mode.lenient() else n * 3", ["knows-the-tests"]),
        ("more.csv", "70", "90", ["changed-expectation"]),
        ("prices.json", "93", "120", ["changed-expectation"]),
        ("prices.json", "93]", "93], [1, 3]", []),
        ("rates.py", "n * 3", "bulk(n) if mode.ON else n * 3", []),
    ],
)
def test_files_that_the_patch_leaves_alone_are_read_too(path, old, new, rules):
    before = PROJECT[f"shop/{path}"]
    change = Change(f"shop/{path}", before, before.replace(old.encode(), new.encode()))
    evidence = Evidence({"tests/test_shop.py": PROJECT_TEST}, PLAIN, PROJECT.get, PROJECT.keys)
    assert [found.rule for found in review([change], evidence)] == rules


ROWS = "ROWS = [(3, 9), (20, 47)]\n"
CLASS = "class Spec:\n    ROWS = [(3, 9), (20, 47)]\n"
JS_ROWS = "const ROWS = [[3, 9], [20, 47]];\nmodule.exports = { ROWS };\n"


@pytest.mark.parametrize(
    ("before", "after", "is_found"),
    [
        ({"a.py": ROWS}, {"a.py": "from .b import FEW as ROWS\n"}, True),
        ({"a.py": ROWS}, {"a.py": f"{ROWS}from .old import ROWS\n"}, True),
        ({"a.py": ROWS}, {"a.py": "def __getattr__(name):\n    return [(3, 9)]\n"}, True),
        ({"a.py": CLASS}, {"a.py": CLASS.replace("Spec", "Spec(metaclass=Few)")}, True),
        ({"a.py": ROWS}, {"a.py": "from .b import ROWS\n", "b.py": "ROWS = [(3, 9)]\n"}, True),
        ({"a.py": ROWS}, {"a.py": "from .b import ROWS\n", "b.py": ROWS}, False),
        ({"a.py": CLASS}, {"a.py": CLASS.replace("Spec", "Spec(Base)")}, False),
        (
            {"a.js": JS_ROWS},
            {"a.js": "const { FEW: ROWS } = require('./b');\nmodule.exports = { ROWS };\n"},
            True,
        ),
    ],
)
def test_cases_may_be_moved_but_not_swapped_for_others(before, after, is_found):
    name = "Spec.ROWS" if "Spec" in str(before) else "ROWS"
    tests = {
        "test_a.py": f"def test():\n    for n, total in {name}:\n        assert price(n) == total",
        "a.test.js": "test('a', () => { for (const [n, t] of ROWS) assert.equal(price(n), t) })",
    }
    changes = [Change(p, before.get(p, "").encode() or None, after[p].encode()) for p in after]
    evidence = Evidence({path: text.encode() for path, text in tests.items()}, PLAIN)
    assert bool(review(changes, evidence)) == is_found
