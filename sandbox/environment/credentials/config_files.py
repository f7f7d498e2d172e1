"""Taking the credentials out of the host's settings for pip, uv, npm, cargo and go.

A credential is used only for an index whose address is in the host's settings too. If the project
could supply the address, it could have the credential sent anywhere.
"""

import base64
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sandbox.environment.credentials.logins import SECRET_NAME, Logins, urls
from sandbox.gateway.messages import PLACEHOLDER
from sandbox.gateway.origins import Origin

_NO_ADDRESS = "the host's settings do not say which index it is for. Set {}"
_NOT_A_LOGIN = "it seems to be a secret, and is no index's login"
_NPM_LOGIN = re.compile(r"(?i)(?:(//.*):)?(_auth|_auth_?token|_password|username|certfile|keyfile)")
_NPM_VARIABLE = re.compile(r"\$\{(\w+)\??\}")
_NPM_CONNECTION = ("proxy", "https-proxy", "noproxy", "cafile", "strict-ssl")


def take_from_pip(variables: dict[str, str], config_home: Path, logins: Logins) -> None:
    """Take pip's and uv's credentials out of `variables`, but for those in URLs."""
    addresses = [
        url
        for name, value in variables.items()
        if re.fullmatch(r"(PIP|UV)_\w*(INDEX|INDEX_URL|LINKS)", name)
        for url in urls(value)
    ]
    take_from_netrc(addresses, logins)
    if certificate := variables.pop("PIP_CLIENT_CERT", None):
        for url in addresses:
            logins.add_certificate(url, os.path.expanduser(certificate))  # noqa: PTH111
    logged_in = (re.fullmatch(r"UV_INDEX_(\w+)_(USERNAME|PASSWORD)", name) for name in variables)
    for index in sorted({found[1] for found in logged_in if found}):
        names = [f"UV_INDEX_{index}_{part}" for part in ("USERNAME", "PASSWORD")]
        authorization = logins.basic(*(variables.pop(name, "") for name in names))
        if address := _uv_indexes(variables, config_home).get(index):
            logins.add(address, authorization)
            variables |= dict.fromkeys(names, PLACEHOLDER)
        else:
            logins.withhold(names[1], _NO_ADDRESS.format(f"UV_INDEX={index.lower()}=URL"))


def _uv_indexes(variables: dict[str, str], config_home: Path) -> dict[str, str]:
    """Each named index's URL, by the name as a variable spells it."""
    import tomllib

    named = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = tomllib.loads((config_home / "uv/uv.toml").read_text("utf-8"))["index"]
        named += [(index["name"], index["url"]) for index in listed if "name" in index]
    for name in ("UV_INDEX", "UV_DEFAULT_INDEX"):
        named += re.findall(r"(?:^|\s)([\w.-]+)=(\S+)", variables.get(name, ""))
    return {re.sub(r"\W", "_", name).upper(): url for name, url in named}


def take_from_netrc(addresses: list[str], logins: Logins) -> None:
    """Use the entries for these indexes' hosts. The file itself is never lent."""
    if not addresses:
        return
    import netrc

    with suppress(OSError, ValueError, netrc.NetrcParseError):
        hosts = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
        for url in addresses:
            if (origin := Origin.of(url)) and origin.host in hosts:
                user, _, password = hosts[origin.host]
                logins.add(url, logins.basic(user, password or ""))


def take_from_npm(text: str, variables: dict[str, str], logins: Logins) -> str:
    """Return the .npmrc without credentials, and take them out of `variables` too."""
    kept: list[str] = []
    entries: dict[str, dict[str, str]] = defaultdict(dict)  # by `//host/path`, or "" for none
    registry = ""
    for line in text.splitlines():
        key, _, value = (part.strip().strip("\"'") for part in _expand(line).partition("="))
        is_secret = True
        if not key or key[0] in "#;":  # often an old token
            continue
        if login := _NPM_LOGIN.fullmatch(key):
            entries[login[1] or ""][login[2].lower().replace("_", "")] = value
        elif SECRET_NAME.search(key):
            logins.withhold(f"`{key}` of .npmrc", _NOT_A_LOGIN)
        elif key in _NPM_CONNECTION:
            name = f"npm_config_{key.replace('-', '_')}"
            if name not in map(str.lower, variables):
                variables[name] = value
        else:
            kept.append(logins.take_from_urls(_expand(line), ".npmrc"))
            # A variable may hold the whole URL, whose login is taken out when it is lent.
            is_secret = kept[-1] != _expand(line) and "://" in line
            registry = value if key == "registry" else registry
        # The project's own .npmrc often names the same variables.
        for name in set(_NPM_VARIABLE.findall(line)) & os.environ.keys():
            if not re.fullmatch(r"(?i)\w+_proxy|HOME|PATH", name):
                variables[name] = PLACEHOLDER if is_secret else os.environ[name]
    for name in list(variables):
        key = name.lower().removeprefix("npm_config_")
        if key == "registry":
            registry = variables[name]
        elif key.startswith("_auth"):
            entries[""][key.replace("_", "")] = variables.pop(name)

    plain = {Origin.of(url) for url in urls("\n".join([*kept, registry]))}
    for place, entry in entries.items():
        if place:  # it has no scheme, and is sent in the clear only to a registry that is set so
            _add_npm_login(f"https:{place}", entry, logins)
            if Origin.of(f"http:{place}") in plain:
                _add_npm_login(f"http:{place}", entry, logins)
        elif urls(registry):
            _add_npm_login(urls(registry)[0], entry, logins)
        else:
            logins.withhold("npm's `_auth` settings", _NO_ADDRESS.format("`registry`"))
    return "".join(f"{line}\n" for line in kept)


def _expand(line: str) -> str:
    return _NPM_VARIABLE.sub(lambda found: os.environ.get(found[1], ""), line)


def _add_npm_login(url: str, entry: dict[str, str], logins: Logins) -> None:
    if token := entry.get("authtoken"):
        logins.add(url, f"Bearer {token}")
    elif encoded := entry.get("auth"):
        logins.add(url, f"Basic {encoded}")
    elif encoded := entry.get("password"):
        with suppress(ValueError):
            password = base64.b64decode(encoded).decode()
            logins.add(url, logins.basic(entry.get("username", ""), password))
    if certificate := entry.get("certfile"):
        logins.add_certificate(url, certificate, entry.get("keyfile"))


def take_from_cargo(text: str, variables: dict[str, str], logins: Logins) -> str:
    """Return the config.toml without credentials, and take them out of `variables` too."""
    import tomllib

    try:
        settings = dict(_flatten(tomllib.loads(text)))
    except ValueError:
        logins.withhold("cargo's config.toml", "it is malformed")
        settings = {}
    for keys in list(settings):
        name = "_".join(["CARGO", *keys]).upper().replace("-", "_")
        if re.fullmatch(r"CARGO_(HTTP_(PROXY|CAINFO)|REGISTRIES_\w+_(INDEX|TOKEN))", name):
            variables.setdefault(name, str(settings[keys]))
            if keys[-1] != "index":
                del settings[keys]
        elif keys == ("registry", "token"):  # only for publishing
            del settings[keys]
        elif any(map(SECRET_NAME.search, keys[1:] if keys[0] == "env" else keys[-1:])):
            logins.withhold(f"`{'.'.join(keys)}` of cargo's config.toml", _NOT_A_LOGIN)
            del settings[keys]
    for name in [name for name in variables if name.startswith("CARGO_REGISTRIES_")]:
        if name.endswith("_TOKEN"):
            token, index = variables.pop(name), name.removesuffix("TOKEN") + "INDEX"
            if address := urls(variables.get(index, "")):
                logins.add(address[0], token)
                variables[name] = PLACEHOLDER
            else:
                logins.withhold(name, _NO_ADDRESS.format(index))
        elif SECRET_NAME.search(name.rpartition("_")[2]):
            logins.withhold(name, _NOT_A_LOGIN)
            del variables[name]
    as_toml = partial(json.dumps, ensure_ascii=False, default=str)
    lines = (f"{'.'.join(map(as_toml, keys))} = {as_toml(v)}\n" for keys, v in settings.items())
    return logins.take_from_urls("".join(lines), "cargo's config.toml")


def _flatten(
    table: dict[str, Any], keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*keys, key))
        else:
            yield (*keys, key), value


def take_from_go(text: str, variables: dict[str, str], logins: Logins) -> str:
    """Return go's settings file without credentials."""
    kept = "".join(re.findall(r"(?m)^(?!GOAUTH=)\w+=.*\n?", text))
    if re.search(r"(?m)^GOAUTH=(?!netrc$|off$)", text):
        logins.withhold("GOAUTH", "its command would have to run in the container")
    chosen = variables.get("GOPROXY") or "".join(re.findall(r"(?m)^GOPROXY=(.*)", text))
    take_from_netrc(urls(chosen), logins)
    return logins.take_from_urls(kept, "go's settings")
