"""The host's proxy, package index and CA settings, which only a set-up is given.

Variables go to each command, not to the container, and files are mounted. An image records neither.
No credential is among them: those are taken out here, and stay in `HostSettings.logins`.
"""

import configparser
import json
import os
import re
import ssl
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.environment.credentials import config_files
from sandbox.environment.credentials.logins import Logins
from sandbox.gateway.origins import HostProxy, Origin
from sandbox.gateway.pool import CA_VARIABLES
from sandbox.runtime.images import host_proxies
from sandbox.secrets import Redactor

LENT = "/run/jevbox"
WRITTEN = f"{LENT}/written"  # the files that are made for one set-up
_PIP_TOOLS = {"pip", "pip3", "uv"}
_NPM_TOOLS = {"npm", "npx", "yarn", "pnpm"}
_PIP = re.compile(
    r"PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|PROXY|(CLIENT_)?CERT|RETRIES"
    r"|(DEFAULT_)?TIMEOUT)|UV_((EXTRA_)?INDEX(_\w+)?|DEFAULT_INDEX|NATIVE_TLS|SYSTEM_CERTS)"
    r"|CONDA_CHANNEL_ALIAS"
)
_NPM = re.compile(r"(?i:npm_config_(registry|(https_|no)?proxy|cafile|strict_ssl|_auth\w*))")
_CARGO = re.compile(r"CARGO_(HTTP_\w+|REGISTRIES_\w+|NET_RETRY)")
_GO = re.compile(r"GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)")
_AUTHORITY = re.compile(r".*(CERTS?|CA_BUNDLE|CAINFO|CAFILE|CERT_FILE)", re.I)
_PATHS = re.compile(rf"PIP_(FIND_LINKS|(EXTRA_)?INDEX_URL)|.*FILE|{_AUTHORITY.pattern}", re.I)
_PROXY = re.compile(r"(https?|all|pip|npm_config(_https)?|cargo_http)_proxy", re.I)
_NO_PROXY = re.compile(r"no_proxy|npm_config_noproxy", re.I)
_LOOPBACK = re.compile(r"(^|//|@)(localhost|127\.[\d.]+|\[::1\])([:/]|$)")
_USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")


@dataclass
class HostSettings:
    env: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, Path] = field(default_factory=dict)  # by their place in the container
    files: dict[str, str] = field(default_factory=dict)  # the text of others, by their place
    addresses: str = ""  # the text of every setting that may name one
    authorities: list[Path] = field(default_factory=list)  # the host's CA files
    proxies: dict[str, HostProxy] = field(default_factory=dict, repr=False)  # by variable
    no_proxy: str = ""
    logins: Logins = field(default_factory=Logins)

    @property
    def network(self) -> str:
        """The host's own network is used only if a setting points there, or if it is asked for."""
        local = any(map(_LOOPBACK.search, re.split(r"""[\s"'=]+""", self.addresses)))
        return os.environ.get("JEV_SETUP_NETWORK") or ("host" if local else "default")

    @property
    def needs_proxy(self) -> bool:
        """Whether there is a credential to add to requests."""
        passwords = any(upstream.authorization for upstream in self.proxies.values())
        return self.network != "none" and bool(passwords or self.logins.indexes)

    def trusts_blindly(self, origin: Origin) -> bool:
        """Whether the host has turned off the check of this origin's certificate."""
        lowered = {name.lower(): value for name, value in self.env.items()}
        trusted = lowered.get("pip_trusted_host", "").split()
        lax_npm = lowered.get("npm_config_strict_ssl") == "false"
        return lax_npm or origin.host in trusted or f"{origin.host}:{origin.port}" in trusted

    def redact(self, output: str) -> str:
        return _USERINFO.sub("****", Redactor(self.logins.secrets).scrub(output))

    def lend_variable(self, name: str, value: str) -> None:
        if _PROXY.fullmatch(name) and value not in ("", "false", "null"):
            value = self._lend_proxy(name, value)
        else:
            value = self.logins.take_from_urls(value, name)
        if _NO_PROXY.fullmatch(name):
            self.no_proxy = ",".join(dict.fromkeys(filter(None, [self.no_proxy, value])))
        elif name != "PIP_TRUSTED_HOST":
            self.addresses += f"{value}\n"
        if _PATHS.fullmatch(name):
            words = [value] if os.path.exists(value) else value.split()  # noqa: PTH110
            if not (value := " ".join(filter(None, map(self._lend_path, words)))):
                return
        if _AUTHORITY.fullmatch(name) and (path := self.mounts.get(value)):
            self.authorities = list(dict.fromkeys([*self.authorities, path]))
        self.env[name] = value

    def _lend_proxy(self, name: str, value: str) -> str:
        upstream = self.logins.take_from_proxy(value)
        if upstream.url.startswith("http://") and Origin.of(upstream.url):
            self.proxies[name] = upstream
        elif upstream.authorization:
            why = "only that of an http:// proxy can be kept outside"
            self.logins.withhold(f"the password in {name}", why)
        return upstream.url if upstream.authorization else value

    def _lend_path(self, word: str) -> str | None:
        """A URL as it is; a host path as the container sees it, or None if it is missing."""
        path = Path(os.path.expanduser(word.removeprefix("file://")))  # noqa: PTH111
        if not path.is_absolute():
            return word
        if not os.path.exists(path):  # noqa: PTH110
            return None
        known = (target for target, source in self.mounts.items() if source == path.resolve())
        target = next(known, f"{LENT}/{len(self.mounts)}")
        self.mounts[target] = path.resolve()
        return f"file://{target}" if word.startswith("file://") else target

    def lend_file(self, target: str, text: str) -> None:
        if text:
            self.files[target] = text
            self.addresses += f"{text}\n"

    def write_files(self, folder: Path) -> None:
        """Put the settings files in a new folder on the host, and mount them from there."""
        folder.mkdir()
        folder.chmod(0o755)
        self.mounts[WRITTEN] = folder
        for number, (target, text) in enumerate(self.files.items()):
            (path := folder / str(number)).write_text(text, "utf-8", "surrogateescape")
            path.chmod(0o644)
            self.mounts[target] = path


def host_settings(commands: Iterable[str], public: str = "") -> HostSettings:
    """A tool's settings, and the use of its credentials, are lent only if a command names it.

    A part of a URL's path is lent as it is if the `public` text holds it too.
    """
    settings = HostSettings(logins=Logins(public=public))
    words = set(re.findall(r"\w+", " ".join(commands)))
    variables, logins = host_proxies() | _certificates(), settings.logins
    if words & _PIP_TOOLS or not words & {*_NPM_TOOLS, "cargo", "go"}:
        variables |= _pip_configuration() | _from_environment(_PIP)
        if "uv" in words and (proxy := variables.get("PIP_PROXY")):
            variables = dict.fromkeys(("http_proxy", "https_proxy"), proxy) | variables
        config_files.take_from_pip(variables, _config_home(), logins)
    if words & _NPM_TOOLS:
        chosen = os.environ.get("NPM_CONFIG_USERCONFIG") or os.environ.get("npm_config_userconfig")  # noqa: SIM112
        variables |= {"npm_config_userconfig": f"{LENT}/npmrc"} | _from_environment(_NPM)
        text = _read(Path(chosen or Path.home() / ".npmrc"))
        settings.lend_file(f"{LENT}/npmrc", config_files.take_from_npm(text, variables, logins))
    if "cargo" in words:
        variables |= {"CARGO_HOME": f"{LENT}/cargo"} | _from_environment(_CARGO)
        text = _read(Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml"))
        text = config_files.take_from_cargo(text, variables, logins)
        settings.lend_file(f"{LENT}/cargo/config.toml", text)
    if "go" in words:
        variables |= {"GOENV": f"{LENT}/go.env"} | _from_environment(_GO)
        text = _read(_config_home() / "go/env")
        settings.lend_file(f"{LENT}/go.env", config_files.take_from_go(text, variables, logins))
    for name, value in variables.items():
        settings.lend_variable(name, value)
    if "uv" in words:
        _tell_uv(settings)
    if logins.indexes and not settings.proxies and any(map(_PROXY.fullmatch, host_proxies())):
        logins.withhold("the indexes' credentials", "they can only pass an http:// proxy")
        logins.indexes.clear()
    return settings


def _tell_uv(settings: HostSettings) -> None:
    """uv reads none of pip's settings. As its system-wide ones, they yield to a project's own."""
    env = settings.env

    def listed(name: str) -> list[str]:
        return env.get(f"PIP_{name}", "").split()

    no_index = env.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
    lines = [f"allow-insecure-host = {json.dumps(listed('TRUSTED_HOST'))}"]
    if no_index:
        lines += ["no-index = true"]
    else:
        indexes = [f"{{url = {json.dumps(url)}}}" for url in listed("EXTRA_INDEX_URL")]
        indexes += [f"{{url = {json.dumps(url)}, default = true}}" for url in listed("INDEX_URL")]
        # Outside `[pip]`, a folder of wheels would make `uv sync` resolve a locked project again.
        lines += [f"index = [{', '.join(indexes)}]"] * bool(indexes) + ["[pip]"]
    lines += [f"find-links = {json.dumps(listed('FIND_LINKS'))}"]
    settings.files[f"{LENT}/config/uv/uv.toml"] = "\n".join(lines)
    env["XDG_CONFIG_DIRS"] = f"{LENT}/config"
    if "PIP_CERT" in env and "SSL_CERT_FILE" not in os.environ:
        env["SSL_CERT_FILE"] = env["PIP_CERT"]
    if "PIP_INDEX_URL" in env:
        env["PDM_PYPI_URL"] = env["PIP_INDEX_URL"]


def proxy_settings() -> HostSettings:
    """The host's proxies alone, for a Dockerfile's build."""
    settings = HostSettings()
    for name, value in host_proxies().items():
        settings.lend_variable(name, value)
    return settings


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def _certificates() -> dict[str, str]:
    bundle = ssl.get_default_verify_paths().cafile
    return {name: path for name in CA_VARIABLES if (path := os.environ.get(name) or bundle)}


def _from_environment(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if value and names.fullmatch(name)}


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_configuration() -> dict[str, str]:
    """pip's files, in pip's order, as the variables that say the same."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    paths: list[str | Path | None] = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"]
    paths += [Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    paths += [(venv := os.environ.get("VIRTUAL_ENV")) and f"{venv}/pip.conf", chosen]
    parser = configparser.RawConfigParser(strict=False)
    for path in filter(None, paths):
        with suppress(configparser.Error, UnicodeError):  # pip itself reports these on the host
            parser.read(path, encoding="utf-8-sig")
    sections = [parser[title] for title in ("global", "install") if title in parser]
    options = {
        f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split())
        for section in sections
        for key, value in section.items()
    }
    return {name: value for name, value in options.items() if _PIP.fullmatch(name)}
