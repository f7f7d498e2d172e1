"""Services that are refused before anything is pulled or started."""

from dataclasses import replace

import pytest

from sandbox.environment.services import Service
from sandbox.errors import InputError
from sandbox.services import servers
from tests.services.boxes import POSTGRES, REDIS, sandbox


@pytest.mark.parametrize(
    ("services", "message"),
    [
        ([replace(REDIS, host="cache\n127.0.0.2 other")], "not a host name"),
        ([replace(REDIS, image="redis\x1b[2J")], "control character"),
        ([replace(REDIS, port=80)], "not from 1024 to 65535"),
        ([REDIS, replace(POSTGRES, port=REDIS.port)], "shares the port 6380"),
        ([replace(REDIS, port=7000 + n) for n in range(9)], "can have 8 services"),
        ([replace(POSTGRES, env={"POSTGRES_DB": "a\0"})], "POSTGRES_DB .* control character"),
        ([replace(POSTGRES, env={"POSTGRES_USER": 'a"b'})], "double quote"),
        ([replace(POSTGRES, env={"POSTGRES_HOST_AUTH_METHOD": "ldap"})], "Use one of trust"),
        ([replace(POSTGRES, env={"POSTGRES_INITDB_ARGS": "'"})], "No closing quotation"),
    ],
)
def test_a_bad_service_is_refused(tmp_path, pulls, services, message):
    with pytest.raises(InputError, match=message):
        sandbox(tmp_path, *services).start()
    assert not pulls


def test_bwrap_refuses_services(tmp_path):
    with pytest.raises(InputError, match="need the docker backend"):
        sandbox(tmp_path, REDIS, backend="bwrap").start()


def test_mysql_values_are_quoted_and_mariadb_names_win():
    env = {"MYSQL_USER": "no", "MARIADB_USER": "o'k", "MYSQL_PASSWORD": "\\", "MYSQL_DATABASE": "`"}
    sql = servers.command(Service("mysql", "mariadb", 3306, env)).env["SQL"]
    assert r"CREATE USER 'o''k'@'%' IDENTIFIED BY '\\';" in sql
    assert sql.endswith("GRANT ALL ON ````.* TO 'o''k'@'%'")
