"""Each run of the tests finds the services empty."""

from tests.containers import containers
from tests.fix.jobs import verify
from tests.rig import diff, write
from tests.services.boxes import REDIS, redis, sandbox

# Fails on an empty server, where every other run of it would pass.
COUNT = "exec 3<>/dev/tcp/localhost/6379; echo INCR n >&3; read -r n <&3; [[ $n != :1* ]]"


def test_a_reset_restarts_only_servers_that_were_connected_to(tmp_path):
    with sandbox(tmp_path, REDIS) as box:
        first = {row["Id"] for row in containers(box.run_id)}
        box.run_trusted("true")
        box.reset_services()
        assert {row["Id"] for row in containers(box.run_id)} == first
        assert redis(box, "INCR n") == ":1"
        box.reset_services()
        assert redis(box, "INCR n") == ":1"
    assert containers(box.run_id) == []


def test_a_test_does_not_pass_on_what_an_earlier_run_left(project):
    write(project, {"state": "old\n"})
    patch = diff(project, {"state": "new\n"})
    done = verify(project, patch, "--service", REDIS.image, "--", COUNT)
    assert done.ending == (1, "failed")
