"""Draws panels onto a screenshot."""

import contextlib
import itertools
import subprocess
from collections.abc import Iterator
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from rollout.backends.browser.window.panel import Cell, Look, Panel, Placement

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
FONT_SIZE = 14
_PADDING = 6
_LONGEST_LINE = 200
#: The colours of the ground, the border and the text.
_LOOKS: dict[Look, tuple[str | None, str | None, str]] = {
    "plain": (None, None, "#101010"),
    "faint": (None, None, "#a0a0a0"),
    "chosen": ("#0b57d0", None, "white"),
    "button": ("#efefef", "#767676", "#101010"),
    "field": ("white", "#0b57d0", "#101010"),
    "selected field": ("#d3e3fd", "#0b57d0", "#101010"),
    "swatch": (None, "#767676", ""),
}


def draw_panel(image: Image.Image, panel: Panel, scale: float) -> None:
    """`scale` is the pixels of the image to one of the screen's."""
    place = Placement.of(panel, [side / scale for side in image.size])
    pen = ImageDraw.Draw(image)
    x, y, width, height = (scale * each for each in place.on_screen((0, 0, *panel.size)))
    pen.rectangle((x, y, x + width, y + height), "white", "#767676")
    for cell in panel.cells():
        x, y, width, height = (scale * each for each in place.on_screen(cell.box))
        _draw_cell(pen, cell, (x, y, x + width, y + height), scale * place.shrink)


def width_of(text: str, size: int = FONT_SIZE) -> float:
    return sum(font.getlength(run) for font, run in _runs(text[:_LONGEST_LINE], size))


def lines_of(text: str, width: float, most: int) -> list[str]:
    """Breaks a text into lines that fit in cells of that width, between words where it can."""
    lines: list[str] = []
    inner = width - 2 * _PADDING
    for rest in text[: most * _LONGEST_LINE].splitlines():
        while len(lines) < most and (line := _fitting(rest, inner, FONT_SIZE)) != rest:
            lines.append(line.rpartition(" ")[0] or line)
            rest = rest[len(lines[-1]) :].lstrip()
        lines.append(rest)
    return lines[:most]


def _draw_cell(
    pen: ImageDraw.ImageDraw, cell: Cell, corners: tuple[float, float, float, float], scale: float
) -> None:
    ground, border, ink = _LOOKS[cell.look]
    if cell.look == "swatch":
        return pen.rectangle(corners, cell.text, border)
    if ground:
        pen.rectangle(corners, ground, border)
    (left, top, right, bottom), size = corners, max(1, round(FONT_SIZE * scale))
    padding = 0 if cell.is_centred else _PADDING * scale
    text = _fitting(" ".join(cell.text.splitlines()), right - left - padding, size)
    x = (left + right - width_of(text, size)) / 2 if cell.is_centred else left + padding
    for font, run in _runs(text, size):
        pen.text((x, (top + bottom) / 2 + 0.36 * size), run, ink, font, anchor="ls")
        x += font.getlength(run)


def _fitting(text: str, width: float, size: int) -> str:
    """Returns as much of the text's start as fits, and at least a character."""
    ends = itertools.accumulate(width_of(character, size) for character in text[:_LONGEST_LINE])
    return text[: max(1, len([*itertools.takewhile(lambda end: end <= width, ends)]))]


def _runs(text: str, size: int) -> Iterator[tuple[_Font, str]]:
    for font, run in itertools.groupby(text, lambda each: _font(_font_file(ord(each)), size)):
        yield font, "".join(run)


@lru_cache(maxsize=4096)
def _font_file(code: int) -> str:
    return next((file for file, ranges in _fonts() if any(code in x for x in ranges)), "")


@cache
def _fonts() -> list[tuple[str, list[range]]]:
    """Returns each font's file and characters, in the order in which fontconfig falls back."""
    command = ["fc-match", "--sort", "--format=%{file}\t%{charset}\n", "sans-serif"]
    fonts = []
    with contextlib.suppress(OSError):
        listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        for file, _, charset in (line.partition("\t") for line in listed.splitlines()):
            ends = [[int(end, 16) for end in each.split("-")] for each in charset.split()]
            fonts.append((file, [range(each[0], each[-1] + 1) for each in ends]))
    return fonts


@lru_cache(maxsize=64)
def _font(file: str, size: int) -> _Font:
    with contextlib.suppress(OSError):  # there is no fontconfig, or it is a font of bitmaps
        return ImageFont.FreeTypeFont(file, size)
    return ImageFont.load_default(size)
