"""Stands in for a model's eyes: it finds where a panel of the browser's window shows a text."""

from rollout.backends.browser.window.panel import Placement


def place_of(env, text):
    window = env._supervisor.backend._window
    panel = window.panel
    cell = next(each for each in panel.cells() if each.text == text)
    x, y, width, height = Placement.of(panel, window.size).on_screen(cell.box)
    return round(x + width / 2), round(y + height / 2)


def click_on(env, text):
    return f"mouse_click{place_of(env, text)}"
