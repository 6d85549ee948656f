"""The share of a core that an episode takes on an animated page while its model thinks."""

import time

import gymnasium as gym
import measure

import rollout  # noqa: F401
from tests.support.site import Site

SECONDS = 10
ANIMATED = {
    "a spinner": """<style>@keyframes turn { to { rotate: 1turn } }</style><div style="width: 40px;
        height: 40px; border: 5px dotted; border-radius: 50%; animation: turn 1s linear infinite">
        </div>""",
    "a shimmer": """<style>@keyframes shine { to { background-position: 1200px } } .row {
        height: 40px; margin: 8px; background: linear-gradient(90deg, #eee, #ccc, #eee) 0 / 600px;
        animation: shine 1.5s linear infinite }</style>"""
    + "<div class=row></div>" * 8,
    "a canvas": """<canvas id=sky width=800 height=200></canvas><script>
        const pen = sky.getContext('2d');
        requestAnimationFrame(function draw(time) {
          pen.clearRect(0, 0, 800, 200);
          for (let n = 0; n < 200; n++) pen.fillRect((n * 37 + time / 9) % 800, n, 9, 9);
          requestAnimationFrame(draw);
        });</script>""",
}
SETTINGS = {
    "frames=continuous": {"frames": "continuous"},
    "the default": {},
    "a shared browser": {"episodes_per_actor": 2},
    "clock=virtual": {"clock": "virtual"},
}


def share_of_a_core(url, settings):
    arguments = {"task_kwargs": {"start_url": url}, "observation": ["screenshot"], **settings}
    with gym.make("rollout/openended", **arguments) as env:
        env.reset(seed=0)
        env.step("mouse_click(900, 600)")
        time.sleep(1)
        before = measure.cpu_seconds()
        time.sleep(SECONDS)
        return (measure.cpu_seconds() - before) / SECONDS


def main():
    measure.adopt_orphans()
    with Site() as site:
        for name, site.pages["/"] in ANIMATED.items():
            shares = (f"{x} {share_of_a_core(site.url(), y):.1%}" for x, y in SETTINGS.items())
            print(f"{name}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
