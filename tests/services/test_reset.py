"""Each run of the tests finds the services empty."""

from harness.verify.execution.run_tests import run_tests
from tests.containers import containers
from tests.services.boxes import REDIS, sandbox

COUNT = "exec 3<>/dev/tcp/localhost/6380; echo INCR n >&3; head -n 1 <&3"


def test_each_run_starts_empty_and_only_a_connection_costs_a_restart(tmp_path):
    with sandbox(tmp_path, REDIS) as box:
        first = {row["Id"] for row in containers(box.run_id)}
        run_tests(box, "true")
        assert run_tests(box, COUNT).output.strip() == ":1"
        assert {row["Id"] for row in containers(box.run_id)} == first
        assert run_tests(box, COUNT).output.strip() == ":1"
    assert containers(box.run_id) == []
