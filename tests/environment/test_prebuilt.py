"""A program that only set-up compiles must not stand in for its changed source."""

import json

import pytest

from sandbox.environment.plan import make_plan
from sandbox.environment.tracing import fingerprints
from tests.rig import diff, jevbox, write

FILES = {
    "src/main.c": "int main(void) { return 0; }\n",
    "build.sh": "cc -o app src/main.c\n",
    "check": "#!/bin/sh\n./app\n",
    "package.json": '{"scripts": {\n"pretest": "tsc",\n"test": "node --test"}}',
}


@pytest.mark.parametrize(
    ("setup", "tests", "path", "prebuilt"),
    [
        ("make", "./check", "a.c", True),
        ("sh build.sh", "./check", "a.h", True),
        ("sh build.sh", "./check", "a.go", False),
        ("sh build.sh", "sh build.sh && ./check", "a.c", False),
        ("make", "make && pytest", "a.c", False),
        ("cargo install --path .", "pytest", "a.rs", True),
        ("cargo build", "cargo test", "a.rs", False),
        ("cargo install cargo-nextest", "pytest", "a.rs", False),
        ("go build -o app .", "./check", "a.go", True),
        ("go install example.com/tool@v1", "./check", "a.go", False),
        ("npm ci && npm run build", "node --test", "a.ts", True),
        ("npm ci && npm run build", "npm test", "a.ts", False),
        ("apt-get install -y make \\\n gcc", "./check", "a.c", False),
        ("pip install cmake ninja  # make it quick", "pytest", "a.c", False),
    ],
)
def test_source_is_prebuilt_if_set_up_compiles_it_and_the_tests_do_not(
    tmp_path, setup, tests, path, prebuilt
):
    plan = make_plan(write(tmp_path, FILES), None, [setup], tests)
    assert path.endswith(plan.prebuilt) == prebuilt


@pytest.mark.parametrize("path", ["src/main.c", "src/new.h"])
def test_the_cache_notices_a_change_to_such_source(tmp_path, jev_home, path):
    plan = make_plan(write(tmp_path, FILES), None, ["make"], "./check")
    before = fingerprints.of_checkout(plan, tmp_path, jev_home)
    write(tmp_path, {path: "#error\n"})
    assert fingerprints.of_checkout(plan, tmp_path, jev_home) != before


def test_a_patch_to_such_source_is_not_verified_by_the_old_build(tmp_path, image):
    # A stand-in for the compiler, which takes a minute to install.
    compiler = "#!/bin/sh\ncp /bin/true app\n"
    folder = write(tmp_path, {"src/main.c": FILES["src/main.c"], "bin/cc": compiler})
    patch = diff(folder, {"src/main.c": "#error\n"})
    flags = ("--workspace", folder, "--setup", "sh bin/cc src/main.c", "--json")
    result = json.loads(jevbox("verify", "-", *flags, "--", "./app", stdin=patch).stdout)
    assert result["outcome"] == "needs_review"
    assert [(f["path"], f["rule"]) for f in result["findings"]] == [("src/main.c", "not-rebuilt")]
