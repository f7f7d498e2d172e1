"""Telling how a project is tested, from its CI files, task runners and manifests.

It only reads, and runs nothing.
"""

import re
from pathlib import Path

from sandbox.environment.detection.python import python_path, python_test, with_static_files
from sandbox.environment.detection.recipe import Recipe
from sandbox.environment.detection.versions import toolchains
from sandbox.environment.found import Found, derived
from sandbox.environment.manifests import Manifests, table
from sandbox.environment.project import Check, Kind, Project
from sandbox.environment.trees import Tree

_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini", "pytest.ini")
_OTHERS: dict[str, Kind] = {"package.json": "npm", "Cargo.toml": "cargo", "go.mod": "go"}
_ENV: dict[Kind, dict[str, str]] = {
    "npm": {"npm_config_update_notifier": "false"},
    "cargo": {"CARGO_TARGET_DIR": "/tmp/cargo-target", "CARGO_NET_OFFLINE": "true"},
    "go": {"GOCACHE": "/tmp/go-build", "GOPROXY": "off"},
}
# These are about the CI server or its tools, would change what the sandbox has set up, or would
# let tests rewrite what they expect, or add the slow ones.
_NOT_PASSED = re.compile(
    r"(?i)CI|HOME|USER|SHELL|TMPDIR|(BASH_)?ENV|(\w+_)?(PATH|PROXY)|\w*(COLOU?RS?|CACHE(_DIR)?)"
    r"|(CI|GITHUB|GH|GIT|LD|JEV|PIP|UV|POETRY|PDM|HATCH|CARGO|NPM|COVERAGE|COVERALLS|CODECOV)_\w+"
    r"|[TN]OX\w*|RUST(DOC|C|UP)?\w*|GO(FLAGS|PATH|OS|ARCH|TOOLCHAIN|ROOT|BIN|111MODULE)|VIRTUAL_ENV"
    r"|PYTHON(HOME|_GIL|STARTUP|DONTWRITEBYTECODE|SAFEPATH)|PYTEST_(ADDOPTS|PLUGINS)|\w*_VERSION"
    r"|DEFAULT_PYTHON|TRYBUILD|\w*(UPDATE|REGEN|RECORD|SNAPSHOT|GOLDEN|BLESS|OVERWRITE|SHARD)\w*"
    r"|RUN_SLOW\w*"
)


def detect(workspace: Path | Tree) -> Project | None:
    files = Manifests(workspace)
    if not (kinds := _kinds(files)):
        return None
    kind, recipe, in_ci, given = kinds[0], Recipe(), Found(""), dict[str, Found]()
    checks: tuple[Check, ...] = ()
    if _has_more_than_manifests(files):
        from sandbox.environment.detection.choice import checks_of, choose, ci_jobs

        kind, recipe, in_ci, given = choose(files, jobs := ci_jobs(files), kinds)
        checks = checks_of(files, jobs, kind)
    variables = {n: v for n, v in given.items() if not _NOT_PASSED.fullmatch(n)}
    own = python_path(files, variables.pop("PYTHONPATH", "")) if kind == "python" else _ENV[kind]
    if kind == "python" and any(service.kind == "postgres" for service in recipe.services):
        recipe.packages.append(Found("libpq5"))  # psycopg loads it, and CI runners have it
    return Project(
        kind=kind,
        test_command=derived(_command(kind, in_ci, recipe, files), in_ci),
        env={**variables, **own},
        toolchains=toolchains(kind, files, recipe.toolchains),
        packages=tuple(dict.fromkeys(recipe.packages)),
        services=tuple({each.port: each for each in reversed(recipe.services)}.values()),
        needs=recipe.needs,
        checks=checks,
    )


def _kinds(files: Manifests) -> list[Kind]:
    """The kinds of project that the folder could be, with the likeliest first."""
    has_source = any(path.endswith(".py") for path in files.walk(depth=3))
    has_manifest = any(map(files.is_file, (*_PYTHON, "manage.py")))
    others = [kind for name, kind in _OTHERS.items() if files.is_file(name)]
    if has_source and has_manifest:
        return ["python", *others]
    return others or (["python"] if has_source or has_manifest else [])


def _has_more_than_manifests(files: Manifests) -> bool:
    """Reading scripts takes a shell parser and more, which many starts can do without."""
    names = r"(?i)\.git(hub|lab-ci\.yml)|\.devcontainer.*|[tn]ox.*|hatch\.toml|.*(make|just)file"
    if any(
        re.fullmatch(rf"{names}|.*(compose|pre-commit).*\.ya?ml", name) for name in files.names()
    ):
        return True
    settings = files.peek("pyproject.toml") + files.peek("setup.cfg")
    return bool(re.search(r"tool\.(tox|poe\b|hatch\.envs|pdm\.scripts)|\[testenv", settings))


def _command(kind: Kind, in_ci: str, recipe: Recipe, files: Manifests) -> str:
    if kind == "npm":
        return _npm_test(files.json("package.json"), in_ci, recipe.builds)
    if kind == "python":
        return with_static_files(in_ci or python_test(files), files)
    return in_ci or {"cargo": "cargo test --no-fail-fast", "go": "go test ./..."}[kind]


def _npm_test(package: object, in_ci: str, builds: bool) -> str:
    """What `npm test` comes to. node's own runner is named directly, and so needs no npm."""
    scripts = table(package, "scripts")
    script = str(scripts.get("test", "node --test"))
    direct = re.fullmatch(r"node( [^;&|]+)? --test( [^;&|]*)?", script)
    command = script if direct and not {"pretest", "posttest"} & set(scripts) else "npm test"
    if in_ci and ("test" not in scripts or "no test specified" in script):
        command = in_ci
    return f"npm run build && {command}" if builds and "build" in scripts else command


def is_dockerfile(image: str) -> bool:
    """Whether `image` is a path. No image has such a name, as an image's name has no capitals."""
    return bool(re.fullmatch(r"(.*/)?(Dockerfile(\.[\w.-]+)?|[\w.-]+\.Dockerfile)", image))
