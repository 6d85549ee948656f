"""Takes a tab's screenshot."""

import base64
import io
import math
from collections.abc import Callable, Sequence

from PIL import Image

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.screenshot import Screenshot
from rollout.config.schema import BrowserConfig


def start_screenshot(
    tab: Tab, view: Sequence[float], scale: float, config: BrowserConfig, is_on_demand: bool
) -> Callable[[], Screenshot]:
    """Returns what waits for the picture. `view` has the page's width, height and pixel ratio."""
    width, height, ratio = view
    if scale != 1 and not math.isclose(ratio, scale, rel_tol=1e-6):
        tab.scale_screen(int(width), int(height), scale)
    encoding = {
        "format": config.screenshot_format,
        "quality": config.screenshot_quality,
        "optimizeForSpeed": True,
    }
    # One frame can draw and capture, but only in the window's own pixels.
    if not (is_on_demand and ratio == scale == 1):
        captured = tab.post("Page.captureScreenshot", encoding)
        return lambda: Screenshot(base64.b64decode(tab.devtools.result(captured)["data"]))
    frame = tab.post("HeadlessExperimental.beginFrame", {"screenshot": encoding})

    def finish() -> Screenshot:
        # There is none if the tab has yet to be drawn for the first time.
        encoded = base64.b64decode(tab.devtools.result(frame).get("screenshotData", ""))
        if encoded and Image.open(io.BytesIO(encoded)).size == (width, height):
            return Screenshot(encoded)
        return start_screenshot(tab, view, scale, config, is_on_demand=False)()

    return finish
