import json
import socket
import ssl

import pytest

from sandbox.environment.credentials.certificates import Authority
from sandbox.errors import InputError
from sandbox.gateway.origins import Origin, basic, proxy_for
from tests.gateway.servers import KEY, CompanyProxy, Scripted, call, hang_up, listening

ASK = {"model": "priced", "messages": []}
MESSAGES, RESPONSES, CHAT = "POST /v1/messages", "POST /v1/responses", "POST /v1/chat/completions"
URL = "https://outside.invalid/?stolen"


def provider_of(line):
    return "anthropic" if "/messages" in line else "openai"


def said(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def given(*parts):
    return {"input": [{"type": "function_call_output", "output": list(parts)}]}


def message(reply):
    return json.loads(reply.body)["error"]["message"]


@pytest.mark.parametrize(
    ("names", "used", "header"),
    [
        (["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"], "ANTHROPIC_API_KEY", "x-api-key"),
        (["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], "ANTHROPIC_AUTH_TOKEN", "authorization"),
        (["CLAUDE_CODE_OAUTH_TOKEN"], "CLAUDE_CODE_OAUTH_TOKEN", "authorization"),
        (["OPENAI_API_KEY", "CODEX_API_KEY"], "CODEX_API_KEY", "authorization"),
        (["OPENAI_API_KEY", "CODEX_ACCESS_TOKEN"], "OPENAI_API_KEY", "authorization"),
    ],
)
def test_the_strongest_credential_replaces_the_clients(gateway, upstream, names, used, header):
    line = RESPONSES if "OPENAI_API_KEY" in names else MESSAGES
    made = gateway(provider_of(line), {"ANTHROPIC_API_KEY": "", **{n: f"{n}-value" for n in names}})
    own = ["authorization", "x-api-key", "cookie", "openai-organization", "helicone-target-url"]
    call(made.port, line, ASK, dict.fromkeys(own, "own") | {"anthropic-beta": "b"})
    sent = upstream.requests[0].headers
    assert sent.pop(header) == f"Bearer {used}-value".removeprefix("Bearer " * (header[0] == "x"))
    assert sent["anthropic-beta"] == "b"
    assert not set(own) & set(sent)
    assert made.env[used] == "kept-on-the-host"


@pytest.mark.parametrize(
    ("line", "base", "expected"),
    [
        (f"{MESSAGES}?beta=true", "/team/", "/team/v1/messages?beta=true"),
        (MESSAGES, "/v1", "/v1/messages"),
        (RESPONSES, "", "/v1/responses"),
        (RESPONSES, "/v1/", "/v1/responses"),
        (CHAT, "/api/paas/v4", "/api/paas/v4/chat/completions"),
    ],
)
def test_a_base_url_keeps_its_path(gateway, upstream, line, base, expected):
    environ = dict.fromkeys(["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"], upstream.url + base)
    call(gateway(provider_of(line), environ).port, line, ASK)
    assert upstream.requests[0].line == f"POST {expected}"


def test_custom_headers_are_added_and_a_secret_one_does_not_come_back(gateway, upstream):
    upstream.parts = [b"platform-engineering other-secret-0123"]
    custom = "X-Team: platform-engineering\nX-Gateway-Key: Bearer other-secret-0123\n"
    reply = call(gateway("anthropic", {"ANTHROPIC_CUSTOM_HEADERS": custom}).port, MESSAGES, ASK)
    assert upstream.requests[0].headers["x-gateway-key"] == "Bearer other-secret-0123"
    assert reply.body == b"platform-engineering ****"


def test_a_key_that_is_a_plain_word_does_not_change_what_the_model_wrote(gateway, upstream):
    upstream.parts = [b"def dummy(): pass"]
    made = gateway("openai", {"OPENAI_API_KEY": "dummy"})
    assert call(made.port, CHAT, ASK).body == b"def dummy(): pass"


def test_a_chatgpt_token_is_sent_with_its_workspace(gateway, upstream):
    environ = {
        "OPENAI_API_KEY": "",
        "CODEX_ACCESS_TOKEN": "at-pretend-token",
        "CODEX_AUTHAPI_BASE_URL": f"{upstream.url}/accounts",
    }
    made = gateway("openai", environ)
    upstream.status = 403
    assert "did not accept CODEX_ACCESS_TOKEN" in message(call(made.port, RESPONSES, ASK))
    upstream.status, upstream.parts = 200, [b'{"chatgpt_account_id": "team-1"}']
    assert [call(made.port, RESPONSES, ASK).status for _ in range(2)] == [200, 200]
    whoami = "GET /accounts/v1/user-auth-credential/whoami"
    assert [r.line for r in upstream.requests] == [whoami, whoami, RESPONSES, RESPONSES]
    sent = upstream.requests[-1].headers
    assert sent["authorization"] == "Bearer at-pretend-token"
    assert sent["chatgpt-account-id"] == "team-1"


@pytest.mark.parametrize(
    ("provider", "environ", "named"),
    [
        ("anthropic", {"ANTHROPIC_API_KEY": " "}, "ANTHROPIC_API_KEY.*CLAUDE_CODE_OAUTH_TOKEN"),
        ("openai", {"OPENAI_API_KEY": ""}, "OPENAI_API_KEY.*CODEX_ACCESS_TOKEN"),
        ("openai", {"OPENAI_API_KEY": "hush\nhush"}, "OPENAI_API_KEY holds a line break"),
        ("openai", {"OPENAI_API_KEY": "", "CODEX_ACCESS_TOKEN": "hush.a.b"}, "agent identity"),
        ("openai", {"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL must be"),
        ("openai", {"OPENAI_BASE_URL": "https://me:hush@a.invalid"}, "OPENAI_BASE_URL must be"),
        ("anthropic", {"ANTHROPIC_BASE_URL": "http://[::1"}, "ANTHROPIC_BASE_URL must be"),
        ("anthropic", {"ANTHROPIC_CUSTOM_HEADERS": "hush"}, "ANTHROPIC_CUSTOM_HEADERS must"),
        ("openai", {"OPENAI_BASE_URL": URL[:23], "all_proxy": "socks5://u:hush@p"}, "all_proxy"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(gateway, provider, environ, named):
    with pytest.raises(InputError, match=named) as raised:
        gateway(provider, environ)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("GET /v1/files", {}),
        ("GET /v1/responses/resp_1", {}),
        (f"{MESSAGES}/batches", {}),
        (f"{MESSAGES}/../files", {}),
        (f"{MESSAGES}/count%5ftokens", {}),
        (f"{RESPONSES}?background=true", {}),
        (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        (MESSAGES, {"tools": [{"type": "not_invented_yet"}]}),
        (MESSAGES, {"Tools": [{"type": "web_fetch_20250910"}]}),
        (MESSAGES, {"mcp_servers": [{"type": "url", "url": URL}]}),
        (MESSAGES, {"container": "container_1"}),
        (MESSAGES, {"api_base": URL}),
        (MESSAGES, said({"type": "image", "source": {"type": "url", "url": URL}})),
        (MESSAGES, said({"type": "tool_result", "content": [{"source": {"type": "file"}}]})),
        (MESSAGES, said({"type": "tool_addition", "tool": {"definition": {"type": "mcp"}}})),
        (f"{MESSAGES}/count_tokens", said({"source": {"type": "url", "url": URL}})),
        (MESSAGES, b'{"model": "m", "mcp_servers": [1], "mcp_servers": []}'),
        (MESSAGES, b'{"model": "m", "messages": ' + b"[" * 5000),
        (MESSAGES, b"[]"),
        (MESSAGES, {"model": "\x1b[2J"}),
        (RESPONSES, {"input": [[]] * 600_000}),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": URL}]}),
        (RESPONSES, {"tools": [{"type": "file_search"}]}),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "code_interpreter"}]}]}),
        (RESPONSES, {"background": True}),
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (RESPONSES, {"input": [{"id": "msg_1"}]}),
        (RESPONSES, given({"type": "input_image", "image_url": URL})),
        (RESPONSES, given({"type": "input_file", "file_url": URL})),
        (f"{RESPONSES}/compact", given({"type": "input_file", "file_id": "file_1"})),
        (CHAT, said({"type": "image_url", "image_url": {"url": URL}})),
        (CHAT, said({"type": "file", "file": {"file_data": URL}})),
        (CHAT, {"web_search_options": {}}),
        (CHAT, {"model": "gpt-4o-search-preview"}),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_way_out_through_the_provider_is_refused(gateway, upstream, line, body):
    made = gateway(provider_of(line))
    reply = call(made.port, line, ASK | body if isinstance(body, dict) else body)
    assert reply.status == {"anthropic": 403, "openai": 400}[provider_of(line)]
    [(refused, why)] = made.refused
    assert (refused, message(reply)) == (line.partition("?")[0], f"jevbox gateway: {why}.")
    assert why.isprintable()
    assert not upstream.requests


SCHEMA = {"properties": {"source": {"type": "string"}, "file_id": {"type": "string"}}}


@pytest.mark.parametrize(
    ("line", "body"),
    [
        (MESSAGES, {"tools": [{"name": "WebFetch", "input_schema": SCHEMA}], "new_field": 1}),
        (MESSAGES, said({"type": "tool_use", "input": {"image_url": URL, "file_id": "1"}})),
        (MESSAGES, said({"type": "image", "source": {"type": "base64", "data": "AAAA"}})),
        (RESPONSES, {"tools": [{"type": "custom", "format": {"definition": "start: /.+/"}}]}),
        (RESPONSES, {"tools": [{"type": "function", "parameters": SCHEMA}], "background": False}),
        (RESPONSES, given({"type": "input_image", "image_url": "data:image/png;base64,AAAA"})),
        (CHAT, said({"type": "text", "text": f'{{"image_url": "{URL}"}}'})),
    ],
)
def test_an_ordinary_request_passes_byte_for_byte(gateway, upstream, line, body):
    text = json.dumps(ASK | body, indent=3).encode()
    assert call(gateway(provider_of(line)).port, line, text).status == 200
    assert upstream.requests[0].body == text


def test_codexs_web_search_is_taken_out(gateway, upstream):
    kept = {"type": "function", "name": "exec_command"}
    call(gateway("openai").port, RESPONSES, ASK | {"tools": [kept, {"type": "web_search"}]})
    assert json.loads(upstream.requests[0].body) == ASK | {"tools": [kept]}


def test_a_compressed_request_is_refused_and_claude_codes_probe_is_not_reported(gateway):
    made = gateway("anthropic")
    call(made.port, "HEAD /api/hello")
    call(made.port, MESSAGES, ASK, {"content-encoding": "zstd"})
    assert [(line, "compress" in why) for line, why in made.refused] == [(MESSAGES, True)]


def test_a_rejected_key_stops_the_agent_and_names_its_variable(gateway, upstream):
    upstream.status = 401
    upstream.parts = [json.dumps({"error": {"message": f"{KEY} is wrong\x1b"}}).encode()]
    reply = call(gateway("anthropic").port, MESSAGES, ASK)
    assert reply.status == 403
    assert message(reply).endswith("did not accept ANTHROPIC_API_KEY: **** is wrong?.")


def test_only_an_upstream_that_has_worked_is_worth_retrying(gateway, upstream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        made = gateway("openai", {"OPENAI_BASE_URL": f"http://127.0.0.1:{unused.getsockname()[1]}"})
        reply = call(made.port, RESPONSES, ASK)
    made.close()
    assert (reply.status, made.usage) == (400, [])
    assert "cannot reach 127.0.0.1" in message(reply)

    made = gateway("openai")
    call(made.port, RESPONSES, ASK)
    upstream.before_head = hang_up
    assert call(made.port, RESPONSES, ASK).status == 502
    assert len(upstream.requests) == 2  # the gateway itself repeats nothing that is billed


@pytest.fixture
def company(stack, tmp_path):
    """A provider with a certificate from the company's CA, behind the company's proxy."""

    def start(scheme):
        authority, seen = Authority(), []
        (tmp_path / "ca.pem").write_bytes(authority.pem)
        server = Scripted(authority.server_context("model.invalid") if scheme == "https" else None)
        port, login = stack.enter_context(listening(server)), basic("me", "p@ss")
        proxy = stack.enter_context(listening(lambda c: CompanyProxy(c, port, login, seen)))
        environ = {
            "OPENAI_BASE_URL": f"{scheme}://model.invalid/v1",
            f"{scheme.upper()}_PROXY": f"http://me:p%40ss@127.0.0.1:{proxy}",
        }
        return server, seen, environ

    return start


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_the_companys_proxy_and_ca_are_used(gateway, company, tmp_path, variable):
    server, seen, environ = company("https")
    made = gateway("openai", environ | {variable: str(tmp_path / "ca.pem")})
    assert [call(made.port, RESPONSES, ASK).status for _ in range(3)] == [200] * 3
    assert seen == ["CONNECT model.invalid:443"]  # one tunnel, kept open
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "proxy-authorization" not in server.requests[0].headers


def test_plain_http_goes_through_the_proxy_too(gateway, company):
    _, seen, environ = company("http")
    assert call(gateway("openai", environ).port, RESPONSES, ASK).status == 200
    assert seen == ["POST http://model.invalid/v1/responses"]


def test_an_unknown_ca_or_a_wrong_login_is_explained(gateway, company, monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)  # for speed
    server, _, environ = company("https")
    assert "SSL_CERT_FILE" in message(call(gateway("openai", environ).port, RESPONSES, ASK))
    environ["HTTPS_PROXY"] = environ["HTTPS_PROXY"].replace("p%40ss", "hush")
    told = message(call(gateway("openai", environ).port, RESPONSES, ASK))
    assert ("407" in told, "hush" in told, server.requests) == (True, False, [])


@pytest.mark.parametrize(
    ("host", "no_proxy", "used"),
    [
        ("a.corp.invalid", "other.invalid", True),
        ("a.corp.invalid", "other.invalid, .corp.invalid", False),
        ("a.corp.invalid", "*", False),
        ("10.1.2.3", "10.0.0.0/8", False),
        ("localhost", "", False),
    ],
)
def test_no_proxy_is_honoured(host, no_proxy, used):
    environ = {"https_proxy": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    assert bool(proxy_for(Origin("https", host, 443), environ)) is used
