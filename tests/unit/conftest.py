import pytest

from tests.support.fake_cluster import ThreadCluster


@pytest.fixture
def cluster(monkeypatch):
    """Runs and pools get threads in place of Ray's actors."""
    made = ThreadCluster(here=4)
    for module in ("pool", "stream"):
        monkeypatch.setattr(f"rollout.api.{module}.coordinating", made.coordinating)
    monkeypatch.setattr("rollout.api.pool.share_options", lambda options: options.copy)
    return made
