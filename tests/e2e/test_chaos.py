import pandas as pd
import pytest

from tests.support.android import stand_in_only
from tests.support.chaos import run_chaos


@stand_in_only
@pytest.mark.usefixtures("chromium", "android_sdk")
def test_no_fault_loses_doubles_or_scores_an_episode(tmp_path):
    on_browsers = [
        "validate:kill-node",
        "validate:freeze-node",
        "validate:kill-actor",
        "setup:hang",
    ]
    on_devices = ["validate:kill-emulator", "validate:freeze-emulator"]
    stored, struck, left = run_chaos(tmp_path, 60, on_browsers, on_devices, driver_kills=1)
    assert set(struck) == {*on_browsers, *on_devices}
    assert len(stored) == stored.episode_id.nunique() == 60
    assert stored.total_reward.tolist() == [1] * 60
    assert len(pd.read_parquet(tmp_path / "run/steps")) == 2 * 60
    assert left == []
