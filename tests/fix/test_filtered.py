"""Which changes would show the content of a file under a clean filter. No container is needed."""

import pytest

from harness.fix.filtered import Filtered
from sandbox import Policy
from sandbox.workspace import Store
from tests.workspace.trees import repository, snapshot_of, write_tree

PRIVATE = b'import decimal\nLAUNCH = "walrus"\nmargin: 41.75%\nWe buy the rival in spring.\n'
FILES = {
    ".gitattributes": b"plans/** filter=crypt\n",
    "plans/a.py": PRIVATE,
    "plans/image": b"\0pixels",
    "app.py": b"import decimal\n",
    "test_app.py": b"def test_app(): pass\n",
}


@pytest.fixture
def filtered(tmp_path):
    def filtered(changes, files=FILES):
        store = Store()
        baseline = store.capture(write_tree(tmp_path, files), Policy.default())
        return Filtered(tmp_path, store, baseline, snapshot_of(store, {}, changes))

    return filtered


@pytest.mark.parametrize(
    ("path", "data", "covered"),
    [
        ("plans/a.py", b"", True),
        ("plans/new", b"new", True),
        ("copy.py", PRIVATE, True),
        ("copy", b"\0pixels", True),
        ("app.py", b"name = f('walrus')\n", True),
        ("app.py", b"# it is 41.75% now\n", True),
        ("app.py", b"  We buy the rival in spring.\n", True),
        ("walrus.txt", b"x", True),
        ("app.py", b"from plans.a import LAUNCH\n", False),
        ("new.py", b"import decimal\n", False),
    ],
)
def test_a_change_is_covered_if_it_is_to_a_filtered_file_or_quotes_one(
    filtered, path, data, covered
):
    found = filtered({path: data})
    assert found.covers(path) == covered
    assert "walrus" not in found.name(path)


def test_a_change_to_the_attributes_leaves_every_file_in_doubt(filtered):
    found = filtered({".gitattributes": b""}, FILES | {".gitattributes": b"x filter=crypt\n"})
    assert found.covers("plans/a.py")


def test_a_checkout_with_no_filter_has_nothing_to_withhold(filtered):
    found = filtered({".gitattributes": b"* text\n"}, FILES | {".gitattributes": b""})
    assert not (found.files or found.rules)


def test_a_large_file_is_withheld_only_if_the_patch_changes_it(filtered):
    files = FILES | {".gitattributes": b"plans/** filter=lfs\n"}
    assert not filtered({"app.py": b""}, files).files
    assert filtered({"plans/a.py": b""}, files).files == {"plans/a.py"}


def test_the_attributes_of_a_nested_repository_count(filtered, tmp_path):
    repository(tmp_path, {"top": b""})
    repository(tmp_path / "inner", FILES)
    assert filtered({"top": b"1"}, {}).files == {"inner/plans/a.py", "inner/plans/image"}


def test_a_name_is_public_if_other_files_hold_all_its_words(filtered):
    names = ["test_app.py::test_app", "test_app.py::test_app[walrus]", "test_app.py::jnyehf"]
    assert filtered({"app.py": b""}).public(names) == {names[0]}
