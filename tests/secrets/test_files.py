"""Which files are hidden for what they hold."""

import base64
import json
import subprocess
import sys

import pytest

from sandbox.secrets import holds_secret
from sandbox.secrets.keys import BLOCK
from tests.secrets.dummies import GITHUB, KEY, LINES, TOKENS, body, noise, pem

PASSWORD = "Tr0ub4dor"


@pytest.mark.parametrize("provider", TOKENS)
@pytest.mark.parametrize("path", ["notes.txt", "src/client.py", "tests/test_client.py"])
def test_a_token_counts_in_any_file(path, provider):
    assert holds_secret(path, f'client = Client("{TOKENS[provider]}")\n'.encode())


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("server.old", KEY),
        ("wide.txt", KEY.encode("utf-16")),
        ("deploy.py", f"KEY = {KEY!r}"),
        ("account.json", json.dumps({"private_key": KEY})),
        ("backup.asc", pem(["Version: 2", "", *LINES], "PGP PRIVATE KEY BLOCK")),
        ("putty", "Private-Lines: 9\n" + "\n".join(LINES)),
        ("cluster", f"client-key-data: {base64.b64encode(KEY.encode()).decode()}"),
        ("jwks.json", json.dumps({"kty": "EC", "d": noise(43)})),
        ("key.der", b"\x30\x82\x04\xbd\x02\x01\x00\x30\x0d" + bytes(50)),
        ("pip.conf", f"[global]\nindex-url = https://me:{PASSWORD}@index.invalid/simple\n"),
        (".hg/hgrc", f"[auth]\nmain.password = {PASSWORD}\n"),
        ("local.cfg", "password=swordfish"),
        (".yarnrc.yml", f'npmAuthToken: "{PASSWORD}"\n'),
        ("auth.json", json.dumps({"http-basic": {"host": {"password": PASSWORD}}})),
        ("mcp.json", json.dumps({"headers": {"Authorization": f"Bearer {noise(30)}"}})),
        ("settings.xml", f"<server><password>{PASSWORD}</password></server>"),
        ("nuget.config", f'<add key="ClearTextPassword" value="{PASSWORD}" />'),
        ("env.sh", f"export DB_PASS={PASSWORD}\r\n"),
        ("env.ps1", f'$env:API_KEY = "{PASSWORD}"'.encode("utf-16")),
        ("logins", f"machine host.invalid login me password {PASSWORD}"),
        ("settings.py.bak", f'SECRET_KEY = "{noise(50)}"'),
        ("local_settings.py", f'DATABASE = {{"PASSWORD": "{PASSWORD}"}}'),
        ("src/llm.py", f'client = Client(api_key="acme_{noise(40)}")'),
        (".app.ini.swp", f"b0VIM\0\0\0token = {PASSWORD}\0\0"),
    ],
)
def test_a_key_or_a_configured_password_counts(path, content):
    assert holds_secret(path, content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("src/login.py", 'password = "test"'),
        ("src/login.py", f'login(password="{PASSWORD}")'),
        ("src/s3.py", 'KEY = "AKIA' + 'IOSFODNN7EXAMPLE"'),
        ("aws.ini", "aws_access_key_id = AKIA" + "IOSFODNN7EXAMPLE"),
        ("tests/test_github.py", f'TOKEN = "ghp_{"a1" * 18}"'),
        ("tests/test_tls.py", f"KEY = {KEY!r}"),
        ("tests/users.json", json.dumps({"password": PASSWORD})),
        ("src/pem.py", f"HEAD, FOOT = {pem([]).splitlines()}"),
        ("src/secrets.py", "password = read_password(prompt)\ntoken = tokens_by_user2"),
        ("src/credentials.py", 'login(client_secret="my-client-secret", token="created")'),
        ("src/settings.py", f'SECRET_KEY = "django-insecure-{noise(50)}"'),
        ("src/orders.py", f'order = "ord_{noise(32)}"'),
        ("models.txt", "sk-kogptv2-kormath-causal"),
        ("proxy.yml", "api_key: os.environ/E2B_API_KEY\nrules: {secret: false}"),
        ("ca.crt", pem(body(1), "CERTIFICATE")),
        ("compose.yml", "POSTGRES_PASSWORD: postgres\nURL: postgres://app:app@db/app"),
        ("ci.yml", "token: ${{ secrets.TOKEN }}\npassword: $PASSWORD\nid-token: write"),
        ("app.ini", "password = changeme\nsecret = /run/secrets/app\ntoken = <your token>"),
        ("package.json", '{"gtoken": "^7.0.0", "basic-auth": "2.0.1-beta", "author": "A1 B2"}'),
        ("package-lock.json", f'"integrity": "sha512-{"".join(body(size=64))}"'),
        ("de.json", '{"password": "Passwort", "token": "Schlüssel"}'),
        ("docs/databases.txt", f'    "PASSWORD": "{PASSWORD}",'),
        ("README.md", f"Log in with password={PASSWORD}"),
    ],
)
def test_code_fixtures_and_stand_ins_do_not(path, content):
    assert not holds_secret(path, content.encode())


def test_a_long_file_is_searched_for_keys_throughout_and_for_tokens_at_its_ends():
    filler = b"." * (17 * BLOCK - 200) + b"\n"  # so that the key lies across two blocks
    assert holds_secret("dump.log", filler + KEY.encode() + filler[-3 * BLOCK :])
    assert holds_secret("dump.log", filler + GITHUB.encode())
    assert not holds_secret("dump.log", filler)


@pytest.mark.parametrize(("text", "loaded"), [("def test_adding_two_numbers(): 1", 0), (GITHUB, 1)])
def test_the_patterns_are_loaded_only_for_a_random_word(text, loaded):
    code = (
        "import sys; from sandbox.secrets import holds_secret\n"
        f"holds_secret('a.py', {text.encode()}); sys.exit('detect_secrets' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == loaded
