"""Product pictures, drawn from their names, so that no file is stored or resized."""

import re
from types import SimpleNamespace
from typing import Any

# For each noun, an outline in a square of 100.
_OUTLINES = {
    "kettle": "M30 35H66L74 82H26L28 56L12 38L29 44ZM66 42Q92 44 72 68M42 35Q48 22 54 35",
    "pan": "M10 46H64L58 68H16ZM64 48L94 40V46L63 54Z",
    "mug": "M24 28H64V78H24ZM64 38Q90 52 64 68",
    "tent": "M8 80L50 20L92 80ZM38 80L50 48L62 80",
    "backpack": "M26 84V40Q50 6 74 40V84ZM36 58H64V76H36Z",
    "lantern": "M34 34H66L70 82H30ZM38 34Q50 4 62 34M44 48H56V68H44Z",
    "lamp": "M36 16H64L76 50H24ZM47 50H53V78H68V84H32V78H47Z",
    "chair": "M30 14H38V52H72V86H66V60H36V86H30Z",
    "shelf": "M20 16H80V84H20ZM20 38H80M20 61H80",
    "speaker": "M30 14H70V86H30ZM38 62A12 12 0 1 0 38 61.9ZM45 30A5 5 0 1 0 45 29.9Z",
    "keyboard": "M8 36H92V68H8ZM16 45H84M16 52H84M30 60H70",
    "clock": "M16 50A34 34 0 1 0 16 49.9ZM50 26V50L66 58",
}
_NAME = re.compile(r"(?:(\d{1,4})/)?(?:([a-z]+)-([a-z]+)\.svg)?.*", re.DOTALL)


def draw(name: str) -> bytes:
    """`155/mug-red.svg` is a red mug of 155 pixels. Any other name is an empty square."""
    match = _NAME.match(name)
    assert match
    size, noun, colour = match.groups()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size or 400}" height="{size or 400}" '
        'viewBox="0 0 100 100"><rect width="100" height="100" fill="#f3f1ec"/>'
        f'<path d="{_OUTLINES.get(noun, "")}" fill="{colour or "none"}" stroke="#555" '
        'stroke-width="2" stroke-linejoin="round"/></svg>'
    ).encode()


class Thumbnailer:
    """Takes the place of Oscar's, which writes files and rows while a page is shown."""

    def generate_thumbnail(self, source: Any, size: str, **options: Any) -> SimpleNamespace:
        side = min(int(each) for each in size.split("x") if each)
        name = getattr(source, "name", source)
        return SimpleNamespace(url=f"/pictures/{side}/{name}", width=side, height=side)
