"""The extension that tests import is built from the source as it is now."""

import shutil

import pytest

from harness.verify.execution.rebuild_extensions import changed_sources, rebuild
from sandbox import Policy, Sandbox, Snapshot

# Like many real ones, this script falls back to pure Python if the compiler fails.
SETUP = """\
from setuptools import Extension, setup

fast = Extension("sums._fast", ["src/sums/_fast.c"], include_dirs=["include"], optional=True)
setup(name="sums", packages=["sums"], package_dir={"": "src"}, ext_modules=[fast])
"""
FAST = """\
#include <Python.h>
#include "base.h"
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};
PyMODINIT_FUNC PyInit__fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "TOTAL", BASE + 1);
    return made;
}
"""
C, HEADER, TABLE = "src/sums/_fast.c", "include/base.h", "include/units.def"
FILES = {
    "setup.py": SETUP,
    "src/sums/__init__.py": "from sums._fast import TOTAL\n",
    C: FAST,
    HEADER: '#include "units.def"\n#define BASE (10 * UNIT)\n',
    TABLE: "#define UNIT 1\n",
    "examples/demo.c": "int main(void) { return 1; }\n",
}


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def edit(box, path, old, new):
    file = box.read_file(path)
    assert old.encode() in file.data
    box.write_file(path, file.data.replace(old.encode(), new.encode()), expected=file.sha256)


def total(box):
    """What the extension says after a rebuild."""
    before = box.snapshot
    assert rebuild(box, 120) is None
    assert box.rescan() == before
    return int(box.run_trusted("python3 -c 'import sums; print(sums.TOTAL)'").stdout)


@pytest.fixture(scope="module")
def shared(image, tmp_path_factory):
    with Sandbox(project(tmp_path_factory.mktemp("sums"), FILES)) as box:
        yield box


@pytest.fixture
def box(shared):
    shared.restore(Snapshot())
    return shared


def test_an_edit_is_built_once_and_undoing_it_puts_the_first_build_back(box, monkeypatch):
    edit(box, C, "+ 1", "+ 2")
    assert (total(box), changed_sources(box)) == (12, [C])
    edit(box, "src/sums/__init__.py", "TOTAL", "TOTAL  # the sum")
    with monkeypatch.context() as patch:
        patch.setattr(box, "run_trusted", None)
        assert rebuild(box, 120) is None
    edit(box, C, "+ 2", "+ 1")
    assert total(box) == 11


def test_an_included_file_is_rebuilt_in_a_fresh_sandbox_and_after_a_restart(box):
    edit(box, TABLE, "1", "3")
    with box.fresh() as fresh:
        assert total(fresh) == 31
        fresh.restart()
        assert total(fresh) == 31


def test_a_compile_error_that_the_build_script_swallows_is_reported(box):
    edit(box, HEADER, "#define", "#error no good\n#define")
    unbuilt = rebuild(box, 120)
    assert (unbuilt.path, unbuilt.impossible) == (HEADER, False)
    assert f"{HEADER}:2:2: error: #error no good" in unbuilt.reason
    box.restore(Snapshot())
    assert total(box) == 11


def test_an_extension_outside_the_write_paths_is_rebuilt_too(shared, tmp_path):
    (tmp_path / "policy.yaml").write_text("write: [include/**]\n")
    policy = Policy.load(tmp_path / "policy.yaml")
    with Sandbox(shared.workspace, policy, environment=shared.environment) as box:
        assert box.run_trusted("touch src/sums/x").exit_code
        edit(box, HEADER, "10", "20")
        assert total(box) == 21
        box.restore(Snapshot())
        assert total(box) == 11


def test_a_checkout_that_has_moved_on_since_the_image_was_built_is_rebuilt(shared, tmp_path):
    moved = shutil.copytree(shared.workspace, tmp_path / "moved")
    with Sandbox(project(moved, {TABLE: "#define UNIT 5\n"})) as box:
        assert box.environment.image == shared.environment.image
        assert total(box) == 51


@pytest.mark.parametrize(
    ("path", "command", "refused"),
    [
        (C, "pytest", True),
        (TABLE, "pytest", True),
        ("setup.py", "pytest", True),
        ("addon/hash.cc", "npm test", True),
        ("examples/demo.c", "pytest", False),
        ("src/sums/__init__.py", "pytest", False),
        (C, "python setup.py build_ext -i && pytest", False),
        (C, "make test", False),
    ],
)
def test_in_the_users_own_image_an_extension_cannot_be_rebuilt(
    image, tmp_path, path, command, refused
):
    addon = {"binding.gyp": "{'sources': ['addon/hash.cc']}", "addon/hash.cc": "int hash;\n"}
    folder = project(tmp_path, FILES | addon)
    with Sandbox(folder, image=image, test_command=command) as box:
        assert rebuild(box, 120) is None
        edit(box, path, "\n", "\n\n")
        unbuilt = rebuild(box, 120)
    assert (unbuilt and (unbuilt.path, unbuilt.impossible)) == ((path, True) if refused else None)
