import pytest

from tests.support.fake_cluster import ThreadCluster


@pytest.fixture
def cluster(monkeypatch):
    """Runs and pools get threads in place of Ray's actors."""
    made = ThreadCluster(here=4)
    for module in ("pool", "stream"):
        monkeypatch.setattr(f"rollout.api.{module}.coordinating", made.coordinating)
    monkeypatch.setattr("rollout.api.pool.share_options", lambda options: options.copy)
    shared = {}
    monkeypatch.setattr("rollout.cluster.ray_compat.put_shared", shared.__setitem__)
    monkeypatch.setattr("rollout.cluster.ray_compat.get_shared", shared.get)
    monkeypatch.setattr(
        "rollout.cluster.ray_compat.delete_shared", lambda key: shared.pop(key, None)
    )
    return made
