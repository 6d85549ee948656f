"""BrowserGym 0.14.3, set up to use the same Chromium as we do. Runs in the peer's own venv."""

import os

import browsergym.miniwob  # noqa: F401
import gymnasium as gym
from browsergym.utils.obs import flatten_axtree_to_str
from playwright.sync_api import BrowserType

_launch = BrowserType.launch


def _launch_ours(self, **options):
    # Its screenshots end the emulation of the viewport, after which pages get the window's size.
    options["args"] = [*options.get("args", ()), *os.environ.get("PEER_SWITCHES", "").split()]
    # BrowserGym gives the Chromium of its chat window no executable_path.
    return _launch(self, **{**options, "executable_path": os.environ["ROLLOUT_CHROMIUM"]})


BrowserType.launch = _launch_ours


class WithText(gym.ObservationWrapper):
    """Adds `axtree_txt`, as every BrowserGym agent does for itself."""

    def observation(self, observation):
        text = flatten_axtree_to_str(
            observation["axtree_object"], ignored_roles=["LineBreak", "InlineTextBox"]
        )
        return {**observation, "axtree_txt": text}


def make(task_id, sleeps=False, **arguments):
    if not sleeps:
        arguments.update(slow_mo=0, pre_observation_delay=0)
    return WithText(gym.make(f"browsergym/{task_id}", disable_env_checker=True, **arguments))
