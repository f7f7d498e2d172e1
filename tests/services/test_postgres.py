"""PostgreSQL, set up from the official image's variables."""

import errno
import platform
import threading
from dataclasses import replace

import pytest

from sandbox.environment.building import Builder
from sandbox.errors import EngineError
from sandbox.services.images import choose
from tests.containers import containers
from tests.services.boxes import POSTGRES, sandbox

ODD = "a'b\"c\\ $(d) `e`;"
USER = "a `b`; c"  # PostgreSQL itself takes no quote, `$` or backslash there


def psql(box, sql, **variables):
    env = {"PGHOST": "localhost", "PGPORT": "5433", "PGUSER": "postgres", **variables}
    result = box.run_trusted(["psql", "-wAtc", sql], env=env)
    return (result.stdout or result.stderr).strip()


def test_variables_stay_text_and_a_password_is_needed_only_if_given(tmp_path, jev_home):
    with_psql = choose(POSTGRES, Builder(tmp_path, jev_home, "test", print, 600, threading.Event()))
    env = {"POSTGRES_USER": USER, "POSTGRES_PASSWORD": ODD, "POSTGRES_DB": f"-{ODD}"}
    odd = replace(POSTGRES, port=5434, env=env, host="db")
    login = {"PGHOST": "db", "PGPORT": "5434", "PGUSER": USER, "PGDATABASE": f"-{ODD}"}
    with sandbox(tmp_path, POSTGRES, odd, image=with_psql) as box:
        assert psql(box, "select 'a' < 'B', current_setting('fsync')") == "t|off"
        assert psql(box, "select user", **login, PGPASSWORD=ODD) == USER
        assert "authentication failed" in psql(box, "select 1", **login, PGPASSWORD="wrong")


def test_a_program_that_the_superuser_runs_cannot_be_sent_a_descriptor(tmp_path, jev_home):
    with_psql = choose(POSTGRES, Builder(tmp_path, jev_home, "test", print, 600, threading.Event()))
    recvmsg = {"x86_64": 47, "aarch64": 212}[platform.machine()]
    program = f"perl -e 'syscall({recvmsg}, -1, 0, 0); print $! + 0'"
    sql = f"create table t (n int); copy t from program $${program}$$; select n from t"
    with sandbox(tmp_path, POSTGRES, image=with_psql) as box:
        assert int(psql(box, sql).split()[-1]) in (errno.ENOSYS, errno.EPERM)  # and not EBADF


def test_a_server_that_does_not_start_is_an_error_with_its_output(tmp_path):
    box = sandbox(tmp_path, replace(POSTGRES, env={"POSTGRES_INITDB_ARGS": "--encoding='$(no)'"}))
    with pytest.raises(EngineError, match=r'(?s)5433 did not start.*"\$\(no\)" is not a valid'):
        box.start()
    assert containers(box.run_id) == []
