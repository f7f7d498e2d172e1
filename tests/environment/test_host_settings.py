import os
import re
from base64 import b64encode

import pytest

from sandbox.environment.credentials.host_settings import host_settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return tmp_path


def test_pips_file_and_variables_are_lent_with_their_paths_mounted(home, monkeypatch):
    (home / "my ca.pem").touch()
    (home / "pip.conf").write_text(
        f"[global]\nindex-url = https://a.invalid\nretries = 1\ncert = {home}/my ca.pem\nuser = 1"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
    monkeypatch.setenv("PIP_RETRIES", "2")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "no")
    settings = host_settings(["pip install a"])
    assert (settings.env["PIP_INDEX_URL"], settings.env["PIP_RETRIES"]) == (
        "https://a.invalid",
        "2",
    )
    assert settings.mounts[settings.env["PIP_CERT"]] == (home / "my ca.pem").resolve()
    assert not {"PIP_USER", "AWS_SECRET_ACCESS_KEY"} & set(settings.env)


SECRET = "hunter2-swordfish"
BASIC = "Basic " + b64encode(f"me:{SECRET}".encode()).decode()
URL, LOGIN_URL = "https://a.invalid/x/", f"https://me:{SECRET}@a.invalid/x/"
NPM, CARGO = "//a.invalid/x/:", f'[registries.my-own]\nindex = "sparse+{URL}"\n'
# The tool, the host's variables and files, and the header that the index must get.
LOGINS = [
    ("pip", {"PIP_INDEX_URL": LOGIN_URL}, BASIC),
    ("pip", {"PIP_FIND_LINKS": f"https://b.invalid {LOGIN_URL.replace('-', '%2D')}"}, BASIC),
    (
        "pip",
        {"PIP_CONFIG_FILE": "pip.conf", "pip.conf": f"[install]\nindex-url={LOGIN_URL}"},
        BASIC,
    ),
    (
        "pip",
        {"PIP_INDEX_URL": URL, ".netrc": f"machine a.invalid login me password {SECRET}"},
        BASIC,
    ),
    ("uv", {"UV_DEFAULT_INDEX": f"own={LOGIN_URL}"}, BASIC),
    (
        "uv",
        {
            "UV_INDEX": f"my-own={URL}",
            "UV_INDEX_MY_OWN_USERNAME": "me",
            "UV_INDEX_MY_OWN_PASSWORD": SECRET,
        },
        BASIC,
    ),
    ("npm", {".npmrc": f"{NPM}_authToken={SECRET}\n; _authToken={SECRET}"}, f"Bearer {SECRET}"),
    ("npm", {".npmrc": NPM + '_authToken="${T}"', "T": SECRET}, f"Bearer {SECRET}"),
    (
        "npm",
        {".npmrc": f"{NPM}username=me\n{NPM}_password={b64encode(SECRET.encode()).decode()}"},
        BASIC,
    ),
    ("npm", {".npmrc": "@own:registry=https://me:${T}@a.invalid/x/", "T": SECRET}, BASIC),
    ("npm", {".npmrc": "registry=${T}", "T": LOGIN_URL}, BASIC),
    ("npm", {"NPM_CONFIG_REGISTRY": URL, "npm_config__auth": BASIC.split()[1]}, BASIC),
    ("cargo", {".cargo/config.toml": f"{CARGO}token = '{SECRET}'"}, SECRET),
    ("cargo", {".cargo/config.toml": CARGO, "CARGO_REGISTRIES_MY_OWN_TOKEN": SECRET}, SECRET),
    ("cargo", {".cargo/config.toml": f"source.own.registry = 'sparse+{LOGIN_URL}'"}, BASIC),
    ("go", {"GOPROXY": f"https://b.invalid:8,{LOGIN_URL}|direct"}, BASIC),
    ("go", {".config/go/env": f"GOPROXY={LOGIN_URL},direct"}, BASIC),
]
PROXIES = [
    ("pip", {"HTTPS_PROXY": f"http://me:{SECRET}@p.invalid:8"}),
    ("pip", {"PIP_PROXY": f"me:{SECRET}@p.invalid:8"}),
    ("npm", {".npmrc": f"https-proxy=http://me:{SECRET}@p.invalid:8"}),
    ("cargo", {".cargo/config.toml": f"http.proxy = 'me:{SECRET}@p.invalid:8'"}),
]
WITHHELD = [
    ("uv", {"UV_INDEX_OWN_PASSWORD": SECRET}, "Set UV_INDEX=own=URL"),
    ("cargo", {"CARGO_REGISTRIES_OWN_TOKEN": SECRET}, "Set CARGO_REGISTRIES_OWN_INDEX"),
    ("cargo", {".cargo/config.toml": f"env.API_KEY = '{SECRET}'"}, "env.API_KEY"),
    ("npm", {".npmrc": "icons_token=${T}", "T": SECRET}, "icons_token"),
    ("pip", {"all_proxy": f"socks5://me:{SECRET}@p.invalid"}, "password in all_proxy"),
    ("pip", {"PIP_FIND_LINKS": f"{URL}?access_token={SECRET}"}, "query of a URL"),
]


@pytest.fixture
def lent(home, monkeypatch):
    """The settings for a tool, on a host with these variables and files. They hold no secret."""

    def lent(tool, host):
        monkeypatch.chdir(home)
        for name, value in host.items():
            if "." in name:
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(value)
            else:
                monkeypatch.setenv(name, value)
        settings = host_settings([f"{tool} install"])
        given = f"{settings.env} {settings.files}"
        assert "swordfish" not in given
        assert BASIC.split()[1] not in given
        assert b64encode(SECRET.encode()).decode() not in given
        assert not any(home in path.parents for path in settings.mounts.values())
        return settings

    return lent


@pytest.mark.parametrize(("tool", "host", "header"), LOGINS)
def test_an_indexs_login_stays_on_the_host_for_its_own_origin(lent, tool, host, header):
    settings = lent(tool, host)
    ((origin, index),) = settings.logins.indexes.items()
    assert (origin, index.authorization("/files/a")) == (("https", "a.invalid", 443), header)
    assert settings.needs_proxy
    assert re.fullmatch(r"\[redacted:\w+\]", settings.redact(header.split()[-1]))


@pytest.mark.parametrize(("tool", "host"), PROXIES)
def test_a_proxys_password_stays_on_the_host(lent, tool, host):
    assert list(lent(tool, host).proxies.values()) == [("http://p.invalid:8", BASIC)]


@pytest.mark.parametrize(("tool", "host", "said"), WITHHELD)
def test_a_secret_that_cannot_be_kept_outside_is_named_and_not_lent(lent, tool, host, said):
    settings = lent(tool, host)
    assert said in " ".join(settings.logins.withheld)
    assert not settings.needs_proxy


TOKEN = "x9Q" * 4 + "swordfish"
IN_PATH = f"https://a.invalid/{TOKEN}/own/"


@pytest.mark.parametrize(
    ("tool", "host"),
    [
        ("pip", {"PIP_EXTRA_INDEX_URL": IN_PATH}),
        ("npm", {".npmrc": f"@own:registry={IN_PATH}"}),
        ("npm", {".npmrc": "registry=https://a.invalid/${T}/own/", "T": TOKEN}),
        ("cargo", {".cargo/config.toml": f"registries.own.index = 'sparse+{IN_PATH}'"}),
        ("go", {"GOPROXY": f"{IN_PATH},direct"}),
    ],
)
def test_a_token_in_a_path_stays_on_the_host(lent, tool, host):
    (index,) = lent(tool, host).logins.indexes.values()
    assert index.with_tokens("/kept-on-the-host/own/a") == f"/{TOKEN}/own/a"


def test_a_path_of_plain_words_needs_no_proxy(lent):
    url = "https://a.invalid/artifactory/MyProject/_packaging/pypi-remote-v2/12345678/simple"
    assert not lent("pip", {"PIP_INDEX_URL": url}).needs_proxy


def test_each_index_on_one_origin_gets_its_own_login(lent):
    npmrc = "//a.invalid/:_authToken=1\n//a.invalid/x/:_authToken=2\n//a.invalid/y/z/:_authToken=3"
    (index,) = lent("npm", {".npmrc": npmrc}).logins.indexes.values()
    found = [index.authorization(path)[-1] for path in ("/xx", "/x/a", "/y/z/a", "/y/a")]
    assert found == ["1", "2", "3", "1"]


def test_a_tools_logins_are_not_used_for_another_tool(lent):
    assert not lent("pip", {".npmrc": f"{NPM}_authToken={SECRET}"}).needs_proxy


def test_the_hosts_network_is_used_only_for_a_proxy_on_it(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    assert host_settings([]).network == "default"
    monkeypatch.setenv("https_proxy", "http://me:pw@127.0.0.1:3128")
    assert host_settings([]).network == "host"
