"""Each kind of server: its images, its Debian packages, and the command that starts it.

One script in `scripts/` starts a kind in any image. Values reach it only as variables and
arguments, and it exits with 0 once the server is ready.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from sandbox.environment.services import Kind, Service
from sandbox.errors import InputError

LOG = "/tmp/log"
WRITABLE = ("/tmp", "/run/postgresql")

_AUTH_METHODS = ("trust", "password", "md5", "scram-sha-256")


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Server:
    name: str  # of Debian's build
    repositories: tuple[str, ...]
    install: str
    inputs: Callable[[Service], Command]  # the script's arguments and variables


def command(service: Service) -> Command:
    scripts = files(__package__) / "scripts"
    script = "".join((scripts / f"{name}.sh").read_text() for name in ("prelude", service.kind))
    arguments, env = SERVERS[service.kind].inputs(service)
    own = {"PORT": str(service.port), "LOG": LOG, "HOME": "/tmp"}
    return Command(["sh", "-c", script, service.kind, *arguments], {**env, **own})


def _variable(service: Service, *names: str) -> str:
    """The first of these that has a value, else an empty text."""
    for name in names:
        if value := service.env.get(name):
            if not value.isprintable():
                raise InputError(f"{name} of the service {service.image} has a control character.")
            return value
    return ""


def _postgres(service: Service) -> Command:
    user = _variable(service, "POSTGRES_USER") or "postgres"
    if '"' in user:  # initdb puts the name in SQL as it is, between double quotes
        raise InputError(f"POSTGRES_USER of the service {service.image} has a double quote.")
    password = _variable(service, "POSTGRES_PASSWORD")
    # `md5` takes SCRAM where the password is stored that way, so it suits every version.
    method = _variable(service, "POSTGRES_HOST_AUTH_METHOD") or "md5"
    if method not in _AUTH_METHODS:
        raise InputError(
            f"POSTGRES_HOST_AUTH_METHOD of the service {service.image} is {method!r}. "
            f"Use one of {', '.join(_AUTH_METHODS)}."
        )
    try:
        options = shlex.split(_variable(service, "POSTGRES_INITDB_ARGS"))
    except ValueError as error:
        raise InputError(f"POSTGRES_INITDB_ARGS of the service {service.image}: {error}.") from None
    env = {
        "POSTGRES_USER": user,
        "POSTGRES_PASSWORD": password,
        "POSTGRES_DB": _variable(service, "POSTGRES_DB") or user,
        "POSTGRES_HOST_AUTH_METHOD": method if password else "trust",
        "POSTGRES_INITDB_ARGS": shlex.join(options),  # an image's entry point gives it to `eval`
    }
    return Command(options, env)


def _mysql(service: Service) -> Command:
    root_password, database, user, password, skip_zones = (
        _variable(service, f"MARIADB_{name}", f"MYSQL_{name}")
        for name in ("ROOT_PASSWORD", "DATABASE", "USER", "PASSWORD", "INITDB_SKIP_TZINFO")
    )
    if user == "root":
        user, root_password = "", root_password or password
    account, schema = f"{_sql_text(user)}@'%'", "`" + database.replace("`", "``") + "`"
    statements = [
        "DROP USER IF EXISTS root@'127.0.0.1', root@'::1'",
        f"CREATE USER root@'%' IDENTIFIED BY {_sql_text(root_password)}",
        "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION",
        database and f"CREATE DATABASE IF NOT EXISTS {schema}",
        user and f"CREATE USER {account} IDENTIFIED BY {_sql_text(password)}",
        user and database and f"GRANT ALL ON {schema}.* TO {account}",
    ]
    return Command((), {"SQL": ";\n".join(filter(None, statements)), "SKIP_ZONES": skip_zones})


def _sql_text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def _apt(packages: str) -> str:
    return (
        f"apt-get update -qq && apt-get install -qq --no-install-recommends {packages} && "
        "rm -rf /var/lib/apt/lists/*"
    )


SERVERS: Mapping[Kind, Server] = {
    "postgres": Server(
        "PostgreSQL 15",
        ("postgres", "pgvector/pgvector", "postgis/postgis", "timescale/timescaledb"),
        # The locale is the official image's, and decides how text sorts.
        "mkdir -p /etc/postgresql-common/createcluster.d && "
        "echo create_main_cluster = false >/etc/postgresql-common/createcluster.d/none.conf && "
        f"{_apt('postgresql-15')} && localedef -i en_US -f UTF-8 en_US.UTF-8",
        _postgres,
    ),
    "mysql": Server("MariaDB 10.11", ("mysql", "mariadb"), _apt("mariadb-server"), _mysql),
    "redis": Server(
        "Redis 7.0", ("redis", "valkey/valkey"), _apt("redis-server"), lambda _: Command((), {})
    ),
}
