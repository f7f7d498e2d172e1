import base64
import gzip
import socket
import threading
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import yaml

from harness.serve.client_limits import ClientLimits
from sandbox import InputError, Policy
from sandbox.gateway import policy_endpoints
from sandbox.gateway.masking import Mask
from sandbox.policy.rules import Rules
from sandbox.secrets import Redactor
from tests.gateway.servers import KEY, call, connect, hang_up, listening

ENTRY = {
    "url": "https://tracker.invalid/api",
    "header": "Authorization",
    "scheme": "Bearer",
    "secret_env": "TRACKER_TOKEN",
    "url_env": "TRACKER_URL",
    "allow": ["GET /issues/**", "post /issues/*/comments"],
}


@pytest.fixture
def load(tmp_path):
    def load(*entries, **more):
        path = tmp_path / "policy.yaml"
        path.write_text(yaml.safe_dump({"network": {"endpoints": list(entries)}, **more}))
        return Policy.load(path)

    return load


@pytest.fixture
def endpoint(load, stack, upstream):
    policy, reported = load(ENTRY | {"url": f"{upstream.url}/api"}), []
    handlers, env = policy_endpoints(policy.network, {"TRACKER_TOKEN": KEY}, reported.append)
    assert env == {"TRACKER_URL": "http://127.0.0.2:61010"}
    return SimpleNamespace(port=stack.enter_context(listening(handlers[61010])), reported=reported)


def test_an_allowed_request_gets_the_secret_and_is_reported(endpoint, upstream):
    dropped = ["Cookie", "X-Api-Key", "X-HTTP-Method-Override", "X_HTTP_Method", "X-Original-URL"]
    dropped += ["X-Forwarded-Host", "Range", "Upgrade"]
    headers = dict.fromkeys([*dropped, "Authorization", "Host", "Accept"], "own")
    line = "POST /issues/caf%C3%A9/comments?a=../b"
    assert call(endpoint.port, line, iter([b"in ", b"chunks"]), headers).status == 200
    [sent] = upstream.requests
    assert (sent.line, sent.body) == (line.replace(" ", " /api"), b"in chunks")
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert [name for name, value in sent.headers.items() if value == "own"] == ["accept"]
    assert [(c.host, c.allowed, c.reason) for c in endpoint.reported] == [
        ("127.0.0.1", True, "POST /issues/caf%C3%A9/comments")
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("DELETE /issues/1", "GET /issues2", "POST /issues/1/2/comments", "TRACE /issues"),
        *("GET /issues/../admin", "GET /issues/%2e%2E/admin", "GET /issues/..%2fadmin"),
        *("GET /issues/..;/admin", "GET /issues/..\\admin", "GET /issues/%252e%252e/admin"),
        *("GET /issues/..%20/admin", "GET /issues/%c0%ae%c0%ae/a", "GET /issues/%ef%bc%8f"),
        *("GET /issues//1", "GET /issues/%00", "POST /issues/1%3f/comments", "GET /issues/%"),
        *("POST /issues/1#/comments", "GET http://127.0.0.1/issues", "CONNECT 127.0.0.1:1"),
        *("POST /issues/1/comments?_method=DELETE", "POST /issues/1/comments?a&%5Fmethod=PUT"),
    ],
)
def test_a_request_that_could_mean_something_else_is_refused(endpoint, upstream, line):
    assert call(endpoint.port, line).status in (400, 403)
    assert [connection.allowed for connection in endpoint.reported] == [False]
    assert not upstream.requests


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"a=1&_method=delete", 403),
        (b'Content-Disposition: form-data; name="_method"', 403),
        (b'{"\\u005fmethod": "DELETE"}', 403),
        (b'{"body": "x; method = \\"_method\\": payment_method=1"}', 200),
    ],
)
def test_a_body_cannot_change_the_method(endpoint, body, status):
    assert call(endpoint.port, "POST /issues/1/comments", body).status == status


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\nffffffff\r\n", b"413"),
        (b"Content-Length: -1\r\n\r\n", b"400"),
        (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", b"400"),
        (b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", b"400"),
        (b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", b"400"),
        (b"A: b\r\n X-HTTP-Method: PUT\r\n\r\n", b"400"),
        (b"A: b\r\n" * 200 + b"\r\n", b"400"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_malformed_or_huge_request_ends_the_connection(endpoint, upstream, rest, status):
    with socket.create_connection(("127.0.0.1", endpoint.port), 10) as client:
        client.sendall(b"POST /issues/1/comments HTTP/1.1\r\n" + rest)
        with client.makefile("rb") as reply:
            text = reply.read()
    assert (text.split()[1], b"jevbox gateway" in text, upstream.requests) == (status, True, [])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("status", [200, 500])
def test_the_secret_does_not_come_back(endpoint, upstream, status, zipped):
    forms = [KEY, quote(KEY, ""), KEY.replace("/", "\\/"), base64.b64encode(KEY.encode()).decode()]
    body = " ".join(forms).encode()
    body = gzip.compress(body) if zipped else body
    upstream.status, upstream.parts = status, [body[n : n + 5] for n in range(0, len(body), 5)]
    upstream.headers = {"x-seen": f"Bearer {KEY}", "set-cookie": "session=1"}
    upstream.headers |= {"content-encoding": "gzip"} if zipped else {}
    reply = call(endpoint.port, "GET /issues")
    assert (reply.status, reply.body) == (status, b"**** **** **** ****")
    assert dict(reply.headers) == {"x-seen": "Bearer ****", "transfer-encoding": "chunked"}


def test_a_reply_that_cannot_be_searched_for_the_secret_is_not_passed(endpoint, upstream):
    upstream.headers = {"content-encoding": "br"}
    assert call(endpoint.port, "GET /issues").status == 502


def test_where_a_reply_is_split_does_not_tell_a_right_guess_from_a_wrong_one():
    def sizes(guess):
        return [len(part) for part in Mask([KEY]).stream([b"." * 100 + guess])]

    assert sizes(KEY[:9].encode()) == sizes(b"x" * 9)


def test_a_redirect_is_returned_and_not_followed(endpoint, upstream):
    upstream.status, upstream.headers = 302, {"location": f"{upstream.url}/admin"}
    assert call(endpoint.port, "GET /issues").status == 302
    assert len(upstream.requests) == 1


def test_a_line_arrives_before_the_next_is_written(endpoint, upstream):
    arrived, waited = threading.Event(), []
    upstream.parts = [b"one\n", lambda _: waited.append(arrived.wait(10)), b"two"]
    with connect(endpoint.port) as client:
        client.request("GET", "/issues")
        reply = client.getresponse()
        assert reply.read(4) == b"one\n"
        arrived.set()
        assert (reply.read(), waited) == (b"two", [True])


def test_the_connection_is_kept_and_made_again_once_the_server_drops_it(endpoint, upstream):
    used = []
    upstream.before_head = used.append
    assert [call(endpoint.port, "GET /issues").status for _ in range(3)] == [200] * 3
    assert upstream.connections == 1
    hang_up(used[0])
    assert call(endpoint.port, "POST /issues/1/comments").status == 200
    assert upstream.connections == 2


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"allow": []}, "allow"),
        ({"allow": ["/issues"]}, "not a method and a path"),
        ({"allow": ["GET /a/../b"]}, "not a method and a path"),
        ({"allow": ["GET /a**"]}, "not a method and a path"),
        ({"url": "tracker.invalid"}, "write a URL"),
        ({"url": "https://me:hush@tracker.invalid"}, "no login"),
        ({"url": "https://tracker.invalid:99999"}, "not a host"),
        ({"header": "A: b"}, "header"),
        ({"secret_env": "TRACKER_PAT"}, "kept out of logs"),
    ],
)
def test_a_bad_entry_is_refused_with_its_line(load, change, problem):
    with pytest.raises(InputError, match=rf"(?s)policy.yaml:\d+.*{problem}") as raised:
        load(ENTRY | change)
    assert "hush" not in str(raised.value)


def test_entries_must_fit_the_rest_of_the_policy_and_the_host(load):
    with pytest.raises(InputError, match="`env` passes TRACKER_TOKEN"):
        load(ENTRY, env=["TRACKER_TOKEN"])
    with pytest.raises(InputError, match="TRACKER_URL is already used"):
        load(ENTRY, ENTRY | {"scheme": ""})
    with pytest.raises(InputError, match=r"policy.yaml:\d+.*needs TRACKER_TOKEN"):
        policy_endpoints(load(ENTRY).network, {}, None)


@pytest.mark.parametrize("name", ["KEY", "A_KEY", "A_APIKEY", "aToken", "A_SECRET", "A_PASSWORD"])
def test_any_variable_that_may_hold_the_secret_is_redacted(load, monkeypatch, name):
    load(ENTRY | {"secret_env": name})
    monkeypatch.setenv(name, KEY)
    assert KEY not in Redactor().scrub(f"it is {KEY}")


def test_endpoints_are_stored_with_a_policy(load):
    rules = load(ENTRY).rules
    assert Rules.from_json(rules.to_json()) == rules
    assert "endpoints" not in load().rules.to_json().replace("test_endpoints", "")


@pytest.mark.parametrize("inline", [True, False])
def test_a_client_of_the_server_cannot_set_endpoints(load, tmp_path, inline):
    load(ENTRY)
    permissions = {"network": {"endpoints": [ENTRY]}} if inline else {"extends": "policy.yaml"}
    with pytest.raises(InputError, match="network"):
        ClientLimits([tmp_path]).task({"goal": "g", "permissions": permissions})
