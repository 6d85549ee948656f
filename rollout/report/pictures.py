"""The pictures that a step's model was given. Each is stored with the first call that showed it."""

import io
import json
from collections.abc import Iterator

from PIL import Image

from rollout.core.messages import data_url, pictures_in
from rollout.store.reader import Row

#: A picture of more bytes is shown as a JPEG, if it has to be small.
_LARGE_PICTURE = 100_000
_MOST_OF_A_CALL = 16


def shown_picture(content: bytes, longest_side: int | None = None) -> Row:
    """With its own size, which a step's coordinates refer to. Nothing if it cannot be read."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            size = image.size
            if longest_side and len(content) > _LARGE_PICTURE * (longest_side / 1280) ** 2:
                image.thumbnail((longest_side, longest_side), Image.Resampling.BILINEAR)
                image.convert("RGB").save(smaller := io.BytesIO(), "JPEG", quality=70)
                content = min(content, smaller.getvalue(), key=len)
    except (OSError, Image.DecompressionBombError):
        return {}
    return {"screenshot": data_url(content), "size": size}


def given_to(call: Row) -> list[str]:
    """Returns the addresses of the newest pictures in a stored call, in the prompt's order."""
    return pictures_in(json.loads(call["messages"] or "[]"))[-_MOST_OF_A_CALL:]


def stored_with(row: Row) -> Iterator[tuple[str, bytes]]:
    for call in row["model_calls"] or ():
        for picture in call.get("pictures") or ():
            if content := picture["data"] or row["screenshot"]:
                yield picture["address"], content
