"""These tests need a Docker engine. They build the images under a tag of their own."""

import os

import docker
import pytest

from tests.support.commands import VLMDOCK, run
from tests.support.shared import skip_or_fail
from tests.support.tiny import build_tiny

TAG = "test"
FIRST_BUILD_S = 1800


@pytest.fixture(scope="session")
def engine():
    try:
        client = docker.from_env()
    except docker.errors.DockerException as failure:
        skip_or_fail(f"no Docker engine answers: {failure}")
    run(VLMDOCK, "images", "build", env=os.environ | {"VLMDOCK_TAG": TAG}, timeout_s=FIRST_BUILD_S)
    return client


@pytest.fixture(autouse=True)
def test_images(engine, monkeypatch):
    monkeypatch.setenv("VLMDOCK_TAG", TAG)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Laid out as in the Hub's cache, where every file is a link that leads out of the folder."""
    cache = tmp_path_factory.mktemp("hub cache, shared")
    snapshot = cache / "snapshots/main"
    snapshot.mkdir(parents=True)
    for file in build_tiny("smolvlm", cache / "blobs").iterdir():
        (snapshot / file.name).symlink_to(f"../../blobs/{file.name}")
    return snapshot
