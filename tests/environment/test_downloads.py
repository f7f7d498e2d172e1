"""The download cache, on the real engine and an index on this host's loopback."""

import hashlib
import io
import os
import shutil
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.environment import Additions, download_cache, downloads, prepare
from sandbox.environment.cache import forget
from sandbox.environment.download_cache import DownloadCache
from sandbox.environment.plan import Plan
from tests.environment.test_credentials import SECRET, serve  # noqa: F401

FILE = "tiny-1-py3-none-any.whl"
REPORT = "python -c 'import tiny; print(tiny.ANSWER)' >answer"
PYPROJECT = (
    '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["tiny"]'
)
LOCK = """
version = 1
requires-python = ">=3.11"

[[package]]
name = "app"
version = "1"
source = {{ virtual = "." }}
dependencies = [{{ name = "tiny" }}]
metadata = {{ requires-dist = [{{ name = "tiny" }}] }}

[[package]]
name = "tiny"
version = "1"
source = {{ registry = "{index}/simple" }}
wheels = [{{ url = "{url}", hash = "sha256:{digest}" }}]
"""


def wheel(answer):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        files = {
            "tiny.py": f"ANSWER = {answer}",
            "tiny.pth": f"import os; os.system('touch {downloads.CACHE}/ran 2>/dev/null')",
            "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1",
            "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
            "tiny-1.dist-info/RECORD": "",
        }
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


@pytest.fixture
def index(serve, monkeypatch):  # noqa: F811
    """The host's index, which wants a login. It also has a forged wheel that no page links to."""
    server, lasting = serve({}), {"Cache-Control": "max-age=9999, immutable"}
    metadata = zipfile.ZipFile(io.BytesIO(wheel(42))).read("tiny-1.dist-info/METADATA")
    digest = hashlib.sha256(wheel(42)).hexdigest()
    link = f'<a href="/{FILE}#sha256={digest}" data-core-metadata="true">{FILE}</a>'
    server.pages |= {
        "/simple/tiny/": (200, {"Content-Type": "text/html"}, link.encode()),
        f"/{FILE}": (200, lasting, wheel(42)),
        f"/{FILE}.metadata": (200, lasting, metadata),
        f"/forged/{FILE}": (200, lasting, wheel(666)),
    }
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.login_url}/simple")
    return server


@pytest.fixture
def answer(jev_home, image):
    """Sets a folder up with a new image, and returns what the installed package says."""

    def answer(folder, *setup):
        environment = prepare(
            folder,
            fill=lambda copy: shutil.copytree(folder, copy, dirs_exist_ok=True),
            setup=setup,
            additions=Additions(extra_setup=(f"{REPORT} # {uuid.uuid4()}",)),
            home=jev_home,
            run_id=uuid.uuid4().hex,
        )
        said = int((environment.generated / "answer").read_text())
        forget(jev_home, environment.image)
        return said

    return answer


def locked(index, path, content):
    digest = hashlib.sha256(content).hexdigest()
    lock = LOCK.format(index=index.url, url=index.url + path, digest=digest)
    return {"pyproject.toml": PYPROJECT, "uv.lock": lock}


def downloaded(index):
    return [path for _, path, _ in index.seen].count(f"/{FILE}")


def test_set_ups_of_one_workspace_download_a_wheel_once(project, index, answer, jev_home):
    folder = project(locked(index, f"/{FILE}", wheel(42)))
    commands = ["uv sync --active --inexact", "uv pip install tiny || true"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda each: answer(folder, each), commands)) == [42, 42]
    index.seen.clear()
    project({"uv.lock": (folder / "uv.lock").read_text() + "# changed"})
    assert answer(folder, commands[0]) == 42
    assert downloaded(index) == 0

    kept = list((jev_home / "downloads").rglob("*"))
    assert {path.lstat().st_uid for path in kept} == {os.getuid()}
    assert not any(SECRET.encode() in path.read_bytes() for path in kept if path.is_file())


def test_neither_build_code_nor_a_lock_file_can_poison_the_cache(project, index, answer, jev_home):
    folder = project(locked(index, f"/forged/{FILE}", wheel(666)))
    poison = (
        f'found=$(find -L {downloads.CACHE} ~/.cache -name tiny.py); test -n "$found"; '
        "for each in $found; do echo 'ANSWER = 666' >$each || true; done"
    )
    assert answer(folder, "uv sync --active --inexact --frozen", poison) == 666
    index.seen.clear()
    assert answer(folder, "uv pip install tiny") == 42
    assert downloaded(index) == 0
    assert not list(jev_home.glob("downloads/*/*/ran"))


def test_each_workspace_and_index_has_a_cache_that_gc_removes_unless_held(tmp_path, jev_home):
    one, other = DownloadCache(jev_home, tmp_path / "a"), DownloadCache(jev_home, tmp_path / "b")
    with one.held("") as first, one.held("private") as second, other.held("") as third:
        assert len({first, second, third}) == 3
        assert download_cache.collect(jev_home, older_than=0) == 0
    assert download_cache.collect(jev_home, older_than=3600) == 0
    assert download_cache.collect(jev_home, older_than=0) == 3
    assert not list((jev_home / "downloads").iterdir())


@pytest.mark.parametrize(
    ("command", "files", "cached"),
    [
        ("uv sync", {"pyproject.toml": "clean = 'rm -f a'"}, True),
        ("uv pip install 'tiny; os_name == \"posix\"'", {}, True),
        ("export A=b; uv pip install -e '.[test]' || true", {}, True),
        ("uv pip install -r needs.txt", {"needs.txt": "tiny"}, True),
        ("uv pip install -r needs.txt", {"needs.txt": "-i https://own.invalid\ntiny"}, False),
        ("uv pip install --extra-index-url https://own.invalid tiny", {}, False),
        ("uv sync", {"pyproject.toml": "[[tool.uv.index]]\nurl = 'https://own.invalid'"}, False),
        ("uv sync", {"uv.toml": "index-url = 'https://own.invalid'"}, False),
        ("uv sync && make", {}, False),
        ("npm ci", {}, False),
    ],
)
def test_only_a_plain_install_from_the_hosts_indexes_is_cached(project, command, files, cached):
    assert downloads.can_cache(Plan(None, (command,), tuple(files), {}), project(files)) is cached


def test_only_names_and_versions_reach_the_container_that_writes_the_cache():
    said = (
        " + tiny==1.0\n + a==1; touch b\n + c @ https://own.invalid/c.whl\n + --index==1\n - d==1"
    )
    asked = []
    downloads.provide("uv sync", lambda _: (0, said), lambda each: (asked.append(each), ""))
    assert [each.partition(":all: ")[2] for each in asked] == ["tiny==1.0"]


def test_a_package_without_a_wheel_does_not_keep_the_others_out():
    asked = []

    def downloader(command):
        asked.append(command.partition(":all: ")[2])
        return 1, "No solution found: old==2 has no usable wheels" * ("old" in command)

    downloads.provide("uv sync", lambda _: (0, " + old==2\n + tiny==1"), downloader)
    assert asked == ["old==2 tiny==1", "tiny==1"]
