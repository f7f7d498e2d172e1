"""Which image a service gets."""

import io
import threading
import uuid
from dataclasses import replace

import pytest

from sandbox.environment.building import Builder
from sandbox.errors import EngineError
from sandbox.runtime.engine import settle
from sandbox.services import images
from tests.containers import containers
from tests.services.boxes import POSTGRES, REDIS, redis, sandbox

STAND_IN = """
FROM {base}
RUN printf '#!/bin/sh\\nexec "$@" --dbfilename stand-in\\n' >/bin/docker-entrypoint.sh && \
    chmod 755 /bin/docker-entrypoint.sh
VOLUME /data
"""


@pytest.fixture
def choose(tmp_path, jev_home):
    """Chooses as a new run does, and gives the image and what was said."""

    def choose(service, run_id=None):
        said, run_id = [], run_id or uuid.uuid4().hex
        builder = Builder(tmp_path, jev_home, run_id, said.append, 600, threading.Event())
        return images.choose(service, builder), said

    return choose


def test_the_named_image_is_used_and_its_volumes_stay_off_the_disk(engine, tmp_path, choose, pulls):
    name, said = f"redis:jevbox-{uuid.uuid4().hex}", []
    dockerfile = io.BytesIO(STAND_IN.format(base=choose(REDIS)[0]).encode())
    engine.images.build(fileobj=dockerfile, tag=name, network_mode="none", forcerm=True)
    try:
        with sandbox(tmp_path, replace(REDIS, image=name), progress=said.append) as box:
            assert redis(box, "CONFIG GET dbfilename") == "stand-in"
            mounts = [mount for row in containers(box.run_id) for mount in row["Mounts"]]
        assert "volume" not in {mount["Type"] for mount in mounts}
        assert name not in pulls and not said
    finally:
        settle()
        engine.api.remove_image(name)


def test_a_failed_pull_is_told_once_a_run_and_tried_once_a_day(choose, pulls, monkeypatch):
    image, said = choose(REDIS, run_id := uuid.uuid4().hex)
    assert said[0] == f"Using Debian's Redis 7.0 for {REDIS.image}, which could not be pulled."
    assert choose(REDIS, run_id) == (image, [])
    assert choose(REDIS)[0] == image
    assert pulls == [REDIS.image]
    monkeypatch.setattr(images, "RETRY_AFTER", 0)
    choose(REDIS)
    assert pulls == [REDIS.image] * 2


def test_an_unknown_image_is_neither_pulled_nor_taken_from_the_engine(image, choose, pulls):
    for name in (image, "registry.invalid/redis:7"):
        chosen, said = choose(replace(REDIS, image=name))
        assert chosen != name and "not a public image" in said[0]
    assert not pulls


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("postgres", True),
        ("docker.io/library/postgres:16.4-alpine", True),
        (f"postgis/postgis:16-3.4@sha256:{'0' * 64}", True),
        ("acme/postgres:16", False),
        ("postgres:5000/postgres", False),
        ("postgres/../acme/private", False),
        ("redis:7", False),
    ],
)
def test_only_known_public_images_are_allowed(name, allowed):
    assert images.is_allowed(replace(POSTGRES, image=name)) == allowed


def test_a_server_that_cannot_be_installed_is_not_blamed_on_the_project(choose, monkeypatch):
    monkeypatch.setitem(images.SERVERS, "redis", replace(images.SERVERS["redis"], install="exit 7"))
    with pytest.raises(EngineError, match=r"(?s)code 7.*stands in for the service redis:") as error:
        choose(REDIS)
    assert "manifest" not in str(error.value)
