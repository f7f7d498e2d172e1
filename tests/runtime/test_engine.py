"""Finding the engine, and making the default image, against engines that the tests stand up."""

import ast
import hashlib
import json
import math
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import sandbox
from sandbox.environment import dockerfile, installer
from sandbox.environment.plan import Dockerfile, Plan
from sandbox.errors import EngineError
from sandbox.policy import Limits
from sandbox.runtime import Spec, container, engine, images

# From `info`, as real engines give it.
CAPABLE = {"NCPU": 8, "MemoryLimit": True, "PidsLimit": True, "CpuCfsQuota": True}
ROOTLESS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}
NO_CGROUPS = {"MemoryLimit": False, "PidsLimit": False, "CpuCfsQuota": False}


class OfflineEngine(BaseHTTPRequestHandler):
    """An engine with no registry. It has the images in `server.images`, and starts none."""

    def do_GET(self):
        name = self.path.partition("/images/")[2].removesuffix("/json")
        missing = name and name not in self.server.images
        self.answer(404 if missing else 200, {"message": "none", **self.server.info})

    def do_POST(self):
        self.server.posted.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        if "/build" in self.path:
            self.server.images.append(images.default_tag())
            self.answer(200, {"stream": "Step 1/1"})
        else:
            self.answer(500, {"message": "no such host"})

    def do_DELETE(self):
        self.answer(self.server.removals.pop(0), {"message": "could not kill"})

    def answer(self, code, body):
        self.send_response(code)
        self.send_header("Api-Version", "1.52")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _no_docker_settings(tmp_path, monkeypatch):
    engine.settle()  # earlier tests' containers are on the real engine
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


@pytest.fixture
def offline(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), OfflineEngine) as server:
        server.images, server.posted, server.info = [], [], CAPABLE
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # a build lock of our own
        yield server
        server.shutdown()


def test_no_engine_is_told_from_no_permission(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(EngineError, match=r"No Docker engine answers at unix://.*none\.sock"):
        engine.client()

    def refuse(*_):  # root may open any socket, so the refusal is staged
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    with pytest.raises(EngineError, match=r"No permission .* `docker` group"):
        engine.client()


def test_the_current_context_is_used_unless_docker_host_is_set(tmp_path, monkeypatch):
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    endpoints = {"docker": {"Host": "unix:///mine.sock", "SkipTLSVerify": False}}
    meta.write_text(json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": endpoints}))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    assert engine.endpoint()[0] == "unix:///mine.sock"
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(EngineError, match="context gone does not exist"):
        engine.endpoint()
    monkeypatch.setenv("DOCKER_HOST", "unix:///other.sock")
    assert engine.endpoint()[0] == "unix:///other.sock"


def test_the_engines_own_api_version_is_spoken(offline):
    with engine.session("look") as api:
        assert api.api_version == "1.52"


def failure_to_start(folder, **limits):
    with pytest.raises(EngineError) as failure:
        container.start(Spec("run", "mine:1", [], Limits(**limits), folder=folder))
    return str(failure.value)


@pytest.mark.parametrize(("info", "uid"), [({}, "1000"), (ROOTLESS, "0")])
def test_commands_get_the_uid_that_is_ours_on_the_host(offline, tmp_path, monkeypatch, info, uid):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    offline.info = CAPABLE | info
    failure_to_start(tmp_path)
    asked = json.loads(offline.posted[0])
    assert (asked["User"].partition(":")[0], asked["HostConfig"]["UsernsMode"]) == (uid, "host")


@pytest.mark.parametrize(
    ("info", "said"),
    [
        (ROOTLESS | NO_CGROUPS, r"limits: memory, processes, cpus\..*cgroup v2.*--backend bwrap"),
        (ROOTLESS | {"CpuCfsQuota": False}, r"limits: cpus\..*Delegate=.*`cpu`.*\{cpus: 8\}"),
        ({"MemoryLimit": False}, r"limits: memory\..*kernel: memory\."),
        ({"PidsLimit": False}, r"limits: processes\..*kernel: pids\."),
    ],
)
def test_an_engine_that_would_ignore_a_limit_is_refused(offline, tmp_path, info, said):
    offline.info = CAPABLE | info
    assert re.search(said, failure_to_start(tmp_path))
    assert offline.posted == []


def test_no_set_up_runs_on_such_an_engine(offline, tmp_path):
    offline.info = CAPABLE | NO_CGROUPS
    job = installer.Job("run", print, 60, math.inf, threading.Event())
    with pytest.raises(EngineError, match=r"limits: memory, processes\."):
        installer.install(
            "mine:1", Plan(None, ("true",), (), {}), tmp_path, tmp_path, "made:1", job
        )
    (tmp_path / "Dockerfile").touch()
    with pytest.raises(EngineError, match=r"limits: memory, processes\."):
        dockerfile.build(Dockerfile("Dockerfile", None), tmp_path, "made:1", job)
    assert offline.posted == []


def test_a_limit_of_all_the_cpus_needs_no_controller(offline, tmp_path):
    offline.info = CAPABLE | {"CpuCfsQuota": False}
    failure_to_start(tmp_path, cpus=8)
    assert json.loads(offline.posted[0])["Image"] == "mine:1"


def test_many_callers_build_the_image_once(offline):
    offline.images.append(images._homemade_tag())
    with ThreadPoolExecutor(4) as pool:
        tags = set(pool.map(images.default_image, [None] * 4))
    assert tags == {images.default_tag()}
    assert offline.images.count(images.default_tag()) == 1


def test_with_no_registry_and_no_root_the_ways_out_are_named(offline, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    with pytest.raises(EngineError, match=r"(?s)no such host.*needs root.*docker load.*bwrap"):
        images.default_image()


def test_an_image_that_cannot_be_pulled_is_named(offline):
    with pytest.raises(EngineError, match=r"pull the image mine:1.*no such host"):
        images.pull("mine:1")


def test_a_removal_that_fails_is_tried_once_more(offline):
    offline.removals = [500, 200, 500, 404, 500, 500]
    engine.discard("exiting")
    engine.discard("gone")
    with pytest.raises(EngineError, match="could not kill"):
        engine.discard("stuck")
    assert offline.removals == []


def test_the_sdk_is_entered_only_through_its_top_so_that_threads_cannot_deadlock():
    entries = {
        node.module
        for source in Path(sandbox.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(source.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "docker"
    }
    assert entries == {"docker"}


def test_the_tag_changes_with_the_dockerfile(monkeypatch):
    before, text = images.default_tag(), images._dockerfile()
    monkeypatch.setattr(images, "_dockerfile", lambda: text + "RUN true\n")
    assert images.default_tag() != before
