"""Telling what kind of project a folder holds. It only reads, and runs nothing."""

import re
from pathlib import Path

from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import Project
from sandbox.environment.python import python_project
from sandbox.environment.trees import Tree

_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini", "pytest.ini")


def detect(workspace: Path | Tree) -> Project | None:
    files = Manifests(workspace)
    has_source = any(path.endswith(".py") for path in files.walk(depth=3))
    has_manifest = any(map(files.is_file, _PYTHON))
    if has_source and has_manifest:
        return python_project(files)
    if files.is_file("package.json"):
        quiet = {"npm_config_update_notifier": "false"}
        return Project("npm", npm_test(files.json("package.json")), quiet)
    if files.is_file("Cargo.toml"):
        env = {"CARGO_TARGET_DIR": "/tmp/cargo-target", "CARGO_NET_OFFLINE": "true"}
        return Project("cargo", "cargo test --no-fail-fast", env)
    if files.is_file("go.mod"):
        return Project("go", "go test ./...", {"GOCACHE": "/tmp/go-build", "GOPROXY": "off"})
    return python_project(files) if has_source or has_manifest else None


def npm_test(package: object) -> str:
    """What `npm test` comes to. node's own runner is named directly, and so needs no npm."""
    scripts = table(package, "scripts")
    script = str(scripts.get("test", "node --test"))
    direct = re.fullmatch(r"node( [^;&|]+)? --test( [^;&|]*)?", script)
    return script if direct and not {"pretest", "posttest"} & set(scripts) else "npm test"


def is_dockerfile(image: str) -> bool:
    """Whether `image` is a path. No image has such a name, as an image's name has no capitals."""
    return bool(re.fullmatch(r"(.*/)?(Dockerfile(\.[\w.-]+)?|[\w.-]+\.Dockerfile)", image))
