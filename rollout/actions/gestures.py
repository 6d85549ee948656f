"""What a gesture is on any phone, real or emulated."""

LONG_PRESS_MS = 800
SCROLL_MS = 400


def scroll_end(
    x: float, y: float, dx: float, dy: float, screen: tuple[int, int]
) -> tuple[float, float]:
    """Returns where the finger of a scroll stops, which is at most the screen's edge."""
    width, height = screen
    return min(max(x - dx, 0), width - 1), min(max(y - dy, 0), height - 1)
