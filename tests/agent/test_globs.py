"""Globs as people write them."""

import pytest

from harness.agent.tools.globs import Glob
from sandbox.errors import InputError

PATHS = "a.py src/b.py src/db/c.py web/d.ts web/e.tsx web/f.min.js web/[id]/g.js web/x.js/h.md"


@pytest.mark.parametrize(
    ("glob", "folder", "expected"),
    [
        ("*.py", "", "a b c"),
        ("**/*.py", "", "a b c"),
        ("./*.py", "", "a"),
        ("./src/**/*.py", "", "b c"),
        ("src/*.py", "", "b"),
        (r"src\db\*.py", "", "c"),
        ("src/**.py", "", "b c"),
        ("/workspace/src/*.py", "web", "b"),
        ("/src/*.py", "", "b"),
        ("db/*.py", "src", "c"),
        ("src/db/*.py", "src", "c"),
        ("**/db/*", "", "c"),
        ("src/**", "", "b c"),
        ("src/", "", "b c"),
        ("db", "", "c"),
        ("**/*.{ts,tsx}", "", "d e"),
        ("*.{ts, tsx}", "", "d e"),
        ("*.{ts}", "", "d"),
        ("{src/{b,db/c},a}.py", "", "a b c"),
        ("*.ts,*.tsx", "", "d e"),
        ("*.ts *.tsx", "", "d e"),
        ("*.@(ts|tsx)", "", "d e"),
        ("*.ts?(x)", "", "d e"),
        ("*.js", "", "f g"),
        ("*.js,!*.min.js", "", "g"),
        ("!web", "", "a b c"),
        ("[^ab].p?", "", "c"),
        ("web/[id]/*", "", "g"),
        (r"web/\[id\]/*", "", "g"),
    ],
)
def test_a_glob_matches(glob, folder, expected):
    found = filter(Glob(glob, folder).matches, PATHS.split())
    assert [path.rpartition("/")[2][0] for path in found] == expected.split()


@pytest.mark.parametrize("glob", ["../*", "!(a).py", "{1..999}", "x" * 3000])
def test_a_glob_that_cannot_be_followed_is_an_error(glob):
    with pytest.raises(InputError):
        Glob(glob, "")


def test_many_stars_do_not_take_minutes():
    assert not Glob("**/" * 200 + "*a" * 200 + "b", "").matches("a/" * 200 + "a" * 250)
