import os

import gymnasium as gym
import pytest
from hypothesis import settings

from rollout import ConfigError
from rollout.backends.browser.executable import find_chromium
from tests.support import need
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.pop("RAY_ADDRESS", None)
# Torch's threads spin while they wait for each other, and the tests keep every core busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def chromium():
    try:
        find_chromium()
    except ConfigError as error:
        need(False, str(error))


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    with Site() as server:
        yield server


@pytest.fixture(scope="session")
def shared_env(chromium):
    import tests.support.tasks  # noqa: F401

    with gym.make("rollout/test.open") as env:
        yield env.unwrapped


@pytest.fixture
def browse(shared_env, site):
    """Opens markup as a new episode, in a browser that the tests share."""
    from tests.support.tasks import Visit

    def open_page(html, **task_attributes):
        site.pages["/"] = html
        return Visit(shared_env, site.url("/"), **task_attributes)

    return open_page


@pytest.fixture(scope="module")
def ray_cluster(chromium):
    import ray

    from rollout.cluster.connection import start_embedded

    start_embedded(resources={"kvm": 2})
    yield
    ray.shutdown()


@pytest.fixture(scope="session")
def android_sdk(tmp_path_factory):
    from tests.support import android

    if not android.REAL_DEVICE:
        os.environ.update(android.install_sdk(tmp_path_factory.mktemp("android")))
