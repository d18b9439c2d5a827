"""Real components. `.ci/run` installs them; without one, its tests skip."""

import os
import shutil
from pathlib import Path

import pytest

from tests.real.gitea import Gitea
from tests.real.image import Image

CACHE = Path(os.environ.get("GOLDGATE_TEST_CACHE", "/var/cache/goldgate-tests"))


@pytest.fixture(scope="session")
def program():
    def find(name):
        path = os.pathsep.join([os.environ["PATH"], str(CACHE / "tools/bin")])
        return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed; see .ci/run")

    return find


@pytest.fixture(scope="session")
def image(program, tmp_path_factory):
    if os.geteuid() or not (CACHE / "base.tar").exists():
        pytest.skip("needs root, and the base image that .ci/run makes")
    image = Image(program("buildah"), tmp_path_factory.mktemp("image"))
    try:
        image.build(CACHE / "base.tar")
        yield image
    finally:
        image.remove()


@pytest.fixture
def gitea(program):
    with Gitea(program("gitea")) as server:
        yield server
