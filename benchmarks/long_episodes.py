"""The driver's peak memory and the report's size, for episodes of noisy 1080p screenshots."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support import simulated


def play(steps):
    task = {"id": "test.simulated", "kwargs": {"length": steps, "noise": [1920, 1080]}}
    with tempfile.TemporaryDirectory() as folder:
        config = {**simulated.SETTINGS, "tasks": [task], "max_steps": steps, "policy": "random"}
        config |= {"observation": ["axtree", "screenshot"], "output": f"{folder}/run"}
        Path(folder, "long.yaml").write_text(json.dumps(config))
        command = [sys.executable, "-m", "rollout", "run", f"{folder}/long.yaml"]
        driver, peak, actor_peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0, 0
        while driver.poll() is None:
            try:
                peak = max(peak, driver.memory_info().rss)
                actors = [x for x in driver.children(recursive=True) if "EnvActor" in x.name()]
                actor_peak = max([actor_peak, *(each.memory_info().rss for each in actors)])
            except psutil.Error:
                pass
            time.sleep(0.1)
        assert driver.returncode == 0
        stored = sum(each.stat().st_size for each in Path(folder).glob("run/steps/*"))
        report = Path(folder, "run/report.html").stat().st_size
    sizes = {"steps": stored, "driver": peak, "an actor": actor_peak, "report": report}
    print(f"3 episodes of {steps} steps:", *(f"{x} {y / 2**20:.0f} MB;" for x, y in sizes.items()))


if __name__ == "__main__":
    play(40)
    play(400)
