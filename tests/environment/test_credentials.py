"""The proxy that adds credentials, against real servers on this host's loopback."""

import io
import socket
import threading
import uuid
import zipfile
from base64 import b64encode
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
import requests

from sandbox import EngineError, Sandbox
from sandbox.environment import prepare
from sandbox.environment.cache import forget
from sandbox.environment.credentials.certificates import Authority
from sandbox.environment.credentials.host_settings import host_settings
from sandbox.environment.credentials.proxy import CredentialProxy
from tests.containers import containers

SECRET = "hunter2-" + "swordfish"
BASIC = "Basic " + b64encode(f"me:{SECRET}".encode()).decode()
WHEEL = "tiny-1-py3-none-any.whl"


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        )
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return data.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers[self.server.header]))
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server that records one header of each request. The host trusts its certificate."""
    authority = Authority()
    (tmp_path / "ca.pem").write_bytes(authority.pem)
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.pem"))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "pip_find_links"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def serve(pages, scheme="https", header="Authorization"):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if scheme == "https":
            server.socket = authority.server_context("127.0.0.1").wrap_socket(server.socket, True)
        server.pages, server.seen, server.header = pages, [], header
        server.url = f"{scheme}://127.0.0.1:{server.server_port}"
        server.login_url = server.url.replace("//", f"//me:{SECRET}@")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def client(tmp_path):
    """Starts a proxy with the host's settings, and returns a session that goes through it."""

    def client():
        settings = host_settings(["pip install"])
        proxy = CredentialProxy(settings, lambda *address: socket.create_connection(address))
        stack.enter_context(closing(proxy)).serve(socket.create_server(("127.0.0.1", 0)))
        (tmp_path / "proxy.pem").write_bytes(proxy.authority.pem)
        session = stack.enter_context(requests.Session())
        session.trust_env, session.verify = False, str(tmp_path / "proxy.pem")
        url = proxy.url(settings.proxies.get("http_proxy"))
        session.proxies = {"http": url, "https": url}
        return session

    with ExitStack() as stack:
        yield client


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_login_is_added_only_to_downloads_from_its_origin(serve, client, monkeypatch, scheme):
    other = serve({"/file": (200, {}, b"content")}, "http")
    index = serve({"/moved": (302, {"Location": f"{other.url}/file"}, b"")}, scheme)
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.login_url}/simple")
    session = client()
    assert session.get(f"{index.url}/moved").content == b"content"
    session.put(f"{index.url}/upload")
    assert index.seen == [("GET", "/moved", BASIC), ("PUT", "/upload", None)]
    assert other.seen == [("GET", "/file", None)]


def test_an_index_that_repeats_the_login_does_not_give_it_away(serve, client, monkeypatch):
    index = serve({})
    headers = {"Content-Type": "text/html", "Set-Cookie": "session=1", "Link": index.login_url}
    index.pages["/"] = 200, headers, f'<a href="{index.login_url}/a">{BASIC}'.encode()
    monkeypatch.setenv("PIP_INDEX_URL", index.login_url)
    page = client().get(index.url)
    assert page.text == f'<a href="{index.url}/a">Basic ****'
    assert (page.headers["Link"], page.headers.get("Set-Cookie")) == (index.url, None)


def test_a_token_in_the_path_is_put_back_only_for_downloads(serve, client, monkeypatch):
    index, token = serve({}), "aB3" * 6
    link = f"{index.url}/{token}/files/a.whl"
    index.pages[f"/{token}/simple/a/"] = 200, {"Content-Type": "text/html"}, link.encode()
    index.pages[f"/{token}/files/a.whl"] = 200, {}, b"wheel"
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/{token}/simple")
    session, lent = client(), host_settings(["pip"]).env["PIP_INDEX_URL"]
    shown = session.get(f"{lent}/a/").text
    assert token not in lent + shown
    assert session.get(shown).content == b"wheel"
    session.put(shown)
    assert token not in index.seen[-1][1]


def test_a_path_reaches_the_index_exactly_as_it_was_sent(serve, client, monkeypatch):
    index = serve({}, "http")
    monkeypatch.setenv("PIP_INDEX_URL", index.login_url)
    opener = build_opener(ProxyHandler(client().proxies))
    with pytest.raises(HTTPError, match="404"):
        opener.open(f"{index.url}/@own%2ftiny?a=%7e")
    assert index.seen == [("GET", "/@own%2ftiny?a=%7e", BASIC)]


def test_a_client_without_the_proxys_own_password_is_refused(serve, client, monkeypatch):
    index = serve({}, "http")
    monkeypatch.setenv("PIP_INDEX_URL", index.login_url)
    session = client()
    address = session.proxies["http"].partition("@")[2]
    for login in ("", "0:guess@"):
        assert (
            session.get(index.url, proxies={"http": f"http://{login}{address}"}).status_code == 407
        )
    assert index.seen == []


def test_an_index_that_the_host_does_not_trust_gets_no_login(serve, client, monkeypatch):
    index = serve({"/": (200, {}, b"")})
    monkeypatch.setenv("PIP_INDEX_URL", index.login_url)
    monkeypatch.delenv("PIP_CERT")
    assert "CERTIFICATE_VERIFY_FAILED" in client().get(index.url).text
    assert index.seen == []
    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    assert client().get(index.url).ok


def test_the_hosts_proxy_gets_its_password_unless_the_host_is_exempt(serve, client, monkeypatch):
    upstream = serve({}, "http", "Proxy-Authorization")
    exempt = serve({}, "http", "Proxy-Authorization")
    monkeypatch.setenv("http_proxy", upstream.login_url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_INDEX_URL", "http://you:yours@index.invalid")
    session, urls = client(), ["http://other.invalid/a", "http://index.invalid/b"]
    for url in (*urls, exempt.url):
        session.get(url)
    assert upstream.seen == [("GET", url, BASIC) for url in urls]
    assert exempt.seen == [("GET", "/", None)]


def test_pip_installs_from_a_private_index_whose_password_setup_cannot_read(
    serve, project, image, jev_home, monkeypatch
):
    files = serve({f"/{WHEEL}": (200, {}, wheel())})
    index = serve({f"/files/{WHEEL}": (302, {"Location": f"{files.url}/{WHEEL}"}, b"")})
    link = f'<a href="{index.url}/files/{WHEEL}">{WHEEL}</a>'.encode()
    index.pages["/simple/tiny/"] = 200, {"Content-Type": "text/html"}, link
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.login_url}/simple")
    run_id = uuid.uuid4().hex
    setup = [f"pip install tiny # {run_id}", "{ env; grep -rh '' /run/jevbox; } >seen.txt"]
    with Sandbox(project({}), setup=setup, run_id=run_id) as box:
        tag = box.environment.image
        answer = box.run_trusted("python -c 'import tiny; print(tiny.ANSWER)'; env").stdout
        seen = (box.environment.generated / "seen.txt").read_text()
    containers(run_id)  # waits for the sandbox to go, as it holds its image
    forget(jev_home, tag)
    assert answer.startswith("42\n")
    assert "proxy" not in answer.lower()
    assert f"PIP_INDEX_URL={index.url}/simple" in seen
    assert SECRET not in seen
    assert {login for _, _, login in index.seen} == {BASIC}
    assert files.seen == [("GET", f"/{WHEEL}", None)]


def test_a_dockerfile_uses_the_hosts_proxy_without_its_password(
    serve, project, image, jev_home, monkeypatch
):
    upstream = serve({"http://a.invalid/": (200, {}, b"")}, "http", "Proxy-Authorization")
    monkeypatch.setenv("http_proxy", upstream.login_url)
    fetch = "python3 -c 'import urllib.request as r; r.urlopen(\"http://a.invalid/\")'"
    text = f"FROM {image}\nRUN {fetch} && echo $http_proxy | rev && false"
    folder = project({"Dockerfile.test": text})

    def fill(copy):
        (copy / "Dockerfile.test").write_text(text)

    with pytest.raises(EngineError, match=r"1\.0\.0\.721@") as caught:
        prepare(folder, fill=fill, home=jev_home, run_id="a")
    assert SECRET[::-1] not in str(caught.value)
    assert upstream.seen == [("GET", "http://a.invalid/", BASIC)]
