"""A stored step as the page shows it."""

import io
from typing import Any

from PIL import Image

from rollout.records.messages import data_url
from rollout.store.reader import Row

COLUMNS = (
    "step url axtree_txt screenshot action action_error target_box reward reward_components "
    "reward_info response prompt_shortened unrecorded task_info policy_info model_calls"
).split()
_OF_A_CALL = ("messages", "reasoning", "response", "usage")
_LONGEST_TEXT = 50_000
#: A picture of more bytes is shown as a JPEG with no side longer than this.
_LARGE_PICTURE, _LONGEST_SIDE = 100_000, 1280


def shown_step(row: Row) -> Row:
    """Without its picture."""
    shown = {key: _cut_short(row[key]) for key in COLUMNS if row[key] is not None}
    shown.pop("screenshot", None)
    if calls := shown.pop("model_calls", None):
        shown.pop("response", None)
        shown["calls"] = [{key: _cut_short(call[key]) for key in _OF_A_CALL} for call in calls]
    return shown


def shown_picture(content: bytes, shrink: bool) -> Row:
    """With the size that the step's coordinates refer to."""
    with Image.open(io.BytesIO(content)) as image:
        size = image.size
        if shrink and len(content) > _LARGE_PICTURE:
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.BILINEAR)
            image.convert("RGB").save(smaller := io.BytesIO(), "JPEG", quality=70)
            content = min(content, smaller.getvalue(), key=len)
    return {"screenshot": data_url(content), "size": size}


def _cut_short(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LONGEST_TEXT
    return f"{value[:_LONGEST_TEXT]}\n(cut short)" if is_long else value
