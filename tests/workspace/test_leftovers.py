"""What a command makes that the patch leaves out: it is named, and no move is lost to it."""

import subprocess

import pytest

from tests.workspace.trees import Link, policy, read_tree, staged, write_tree

TOOL = b"#!/bin/sh\necho one\necho two\necho three\n"
FILES = {
    ".gitignore": b"lib/\ndist/\n*.log\n*.bak\n",
    "tool.sh": TOOL,
    "public/logo.svg": b"<svg/>\n",
    "pkg/link.py": Link("core.py"),
    "src/app.js": b"app\n",
    "src/old.js": b"old\n",
    "pkg/__init__.py": b"",
    "pkg/core.py": b"core\n",
}


@pytest.fixture
def stage(store, tmp_path):
    rules = policy(scratch=["out/**"], protect=["ci/**"])
    with staged(store, write_tree(tmp_path / "checkout", FILES), rules) as stage:
        yield stage


def run(stage, *commands):
    for command in commands:
        subprocess.run(["bash", "-ec", command], cwd=stage.tree.root, check=True)
        audit = stage.audit()
    return dict(audit.reverted)


@pytest.mark.parametrize(
    ("commands", "target"),
    [
        (["mkdir -p a/lib; mv tool.sh a/lib"], "a/lib/tool.sh, which is ignored"),
        (["mkdir lib; mv tool.sh lib/t; echo echo four >> lib/t"], "lib/t, which is ignored"),
        (["mkdir out; cp tool.sh out/t", "rm tool.sh"], "out/t, which is ignored or scratch"),
        (["mkdir ci; mv tool.sh ci"], "ci/tool.sh, which may not be written"),
        (["mv tool.sh tool.sh.bak"], "tool.sh.bak"),
        (["mkdir lib; cp -r src pkg lib; mv tool.sh lib"], "lib/tool.sh"),
        (["mkdir lib; mv tool.sh lib/t; sed -i s/one/1/ lib/t"], "lib/t"),
        (["mkdir lib; mv tool.sh lib; ln -s lib/tool.sh ."], "lib/tool.sh"),
        (["mkdir lib; cp tool.sh lib; touch lib/__init__.py; rm tool.sh"], "lib/tool.sh"),
        (["mkdir node_modules; mv tool.sh node_modules"], "node_modules/tool.sh"),
        (["mv tool.sh t; mkdir -p tool.sh/lib; mv t tool.sh/lib"], "tool.sh/lib/t"),
        (["mv tool.sh .env"], ".env, which may not be written"),
    ],
)
def test_a_move_to_where_nothing_lasts_deletes_nothing(stage, commands, target):
    assert f"moved to {target}" in run(stage, *commands)["tool.sh"]
    assert not stage.snapshot
    assert read_tree(stage.tree.root)["tool.sh"] == TOOL


def test_a_move_to_another_mount_is_found_among_other_output(store, tmp_path):
    rules = policy(write=["src/**"], scratch=["out/**"])
    with staged(store, write_tree(tmp_path / "checkout", FILES), rules) as stage:
        assert list(run(stage, "touch out/{1..4}; cp src/old.js out; rm src/old.js")) == [
            "src/old.js"
        ]


@pytest.mark.parametrize("command", ["mv pkg lib", "cp -a pkg lib; rm -r pkg"])
def test_a_moved_folder_keeps_its_links_and_empty_files_too(stage, command):
    assert set(run(stage, command)) == {"pkg/__init__.py", "pkg/core.py", "pkg/link.py"}


@pytest.mark.parametrize(
    "command",
    [
        "echo hello > a.log; rm src/old.js",
        "cp -r src dist; rm src/old.js",
        "sed -i.bak s/old/older/ src/old.js; rm src/old.js",
        "(cat tool.sh; echo ok) > a.log; rm tool.sh src/old.js",
        "cp -r public dist; touch dist/{a.js,b.css,index.html}; rm -r public src/old.js",
        "mkdir -p lib/x; cp -r src pkg lib/x; rm -r src",
        "mkdir dist; cp src/old.js dist; mv src/old.js src/new.js",
        "mkdir node_modules; cp src/old.js node_modules; rm src/old.js",
    ],
)
def test_a_deletion_stands_beside_build_output(stage, command):
    assert run(stage, command) == {}
    assert stage.snapshot["src/old.js"] is None


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("mkdir -p e/bin; touch e/pyvenv.cfg; ln -s /usr/bin/python3 e/bin/python", ("e/",)),
        ("mkdir bin; touch pyvenv.cfg bin/activate", ("bin/", "pyvenv.cfg")),
        ("mkdir -p src/node_modules/a; touch src/node_modules/a/b.js", ("src/node_modules/",)),
        ("mkdir -p c/conda-meta c/bin; touch c/bin/x", ("c/",)),
        ("mkdir -p a/b dist; touch dist/x src/y.log", ("a/", "dist/", "src/y.log")),
        ("mkdir pkg/__pycache__ .x_cache; touch pkg/__pycache__/a.pyc .x_cache/CACHEDIR.TAG", ()),
    ],
)
def test_what_the_patch_leaves_out_is_named(stage, command, names):
    assert run(stage, command) == {}
    assert (dict(stage.snapshot), stage.leftovers.names) == ({}, names)


def test_a_folder_is_the_patchs_again_once_it_is_no_environment(stage):
    run(stage, "mkdir e; touch e/pyvenv.cfg e/a.py", "rm e/pyvenv.cfg")
    assert (list(stage.snapshot), stage.leftovers.names) == (["e/a.py"], ())
