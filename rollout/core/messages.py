"""Chat messages as plain data, and the pictures in them."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Callable
from typing import Any

from rollout.core.text import as_json

Messages = list[dict[str, Any]]
#: Stands for the step's own screenshot in the `messages` column.
OWN_SCREENSHOT = "step:screenshot"
#: Where the chat formats of OpenAI and of Hugging Face hold a picture.
_PICTURE_TYPES = ("image", "image_url", "input_image")
_PICTURE_KEYS = ("url", "image", "image_url")
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")


def media_type_of(picture: bytes) -> str:
    """Of a screenshot."""
    return {b"\xff\xd8": "image/jpeg", b"RI": "image/webp"}.get(picture[:2], "image/png")


def data_url(content: bytes, media_type: str | None = None) -> str:
    media_type = media_type or media_type_of(content)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def content_of(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def image_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def image_of(url: str) -> Any:
    """Returns the picture in a data URL as a PIL image. Any other URL stays as it is."""
    from PIL import Image

    return Image.open(io.BytesIO(content_of(url))).convert("RGB") if _DATA_URL.match(url) else url


def processor_part(part: dict[str, Any], decode: Callable[[str], Any] = image_of) -> dict[str, Any]:
    """A part of a message as Hugging Face's processors take it, with a PIL image."""
    if part["type"] != "image_url":
        return part
    return {"type": "image", "image": decode(part["image_url"]["url"])}


def address_of(url: str) -> str:
    """A short name for the picture in a data URL. Any other URL is its own."""
    if not (match := _DATA_URL.match(url)):
        return url
    return f"picture:{match[1]}:{hashlib.sha256(url.encode()).hexdigest()[:20]}"


def as_png(picture: Any) -> bytes:
    """Of an array or a PIL image."""
    from PIL import Image

    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def encoded_as(image: Any, media_type: str) -> bytes:
    """Encodes a PIL image as a PNG, a JPEG or a WebP."""
    if media_type == "image/png":
        return as_png(image)
    image.save(buffer := io.BytesIO(), media_type.removeprefix("image/"), quality=90)
    return buffer.getvalue()


def map_pictures(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of messages in which each picture has been through `change`, in order."""
    if isinstance(value, list | tuple):
        return [map_pictures(each, change) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(kind := value.get("type"), str) and kind in _PICTURE_TYPES:
        return _map_part(value, change)
    return {key: map_pictures(each, change) for key, each in value.items()}


def _map_part(part: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    mapped = dict(part)
    for key in filter(part.__contains__, _PICTURE_KEYS):
        if isinstance(held := part[key], dict):
            mapped[key] = _map_part(held, change)
        elif isinstance(held, str) or hasattr(held, "__array_interface__"):
            mapped[key] = change(held)
    return mapped


def pictures_in(messages: Messages | None) -> list[str]:
    found: list[str] = []
    map_pictures(messages, found.append)
    return found


def pixels_key(picture: Any) -> str:
    """The same for an array and for the PIL image that was made from it."""
    import numpy as np

    pixels = np.asarray(picture.convert("RGBA") if getattr(picture, "palette", None) else picture)
    return f"pixels:{pixels.shape}:{hashlib.sha1(pixels.tobytes()).hexdigest()}"


def plain_messages(messages: Any, known: dict[str, str], own: Any = None) -> Messages | None:
    """Returns messages as a list of dicts that JSON can hold, with each picture as a URL.

    A picture that is among `known` becomes that very object, so it is held and sent once. One
    with the pixels of the `Screenshot` that is its `own` keeps that encoding.
    """
    if messages is None:
        return None
    urls = []

    def encoded(picture: Any) -> str:
        key = pixels_key(picture)
        if not (url := known.pop(key, None)):
            is_own = own is not None and pixels_key(own.pixels()) == key
            url = data_url(own.encoded() if is_own else as_png(picture))
        return known.setdefault(key, url)

    def take_out(picture: Any) -> str:
        url = picture if isinstance(picture, str) else encoded(picture)
        if _DATA_URL.match(url) and url not in known:
            content_of(url)  # raises now, and not when the episode is stored
        urls.append(known.setdefault(url, known.pop(url, url)))  # the newest come last
        return f"\0{len(urls) - 1}"

    def put_back(mark: str) -> str:
        return urls[int(mark[1:])] if mark.startswith("\0") else mark

    plain = map_pictures(json.loads(as_json(map_pictures(messages, take_out))), put_back)
    return [_as_message(each) for each in (plain if isinstance(plain, list) else [plain])]


def _as_message(message: Any) -> dict[str, Any]:
    match message:
        case dict():
            return message
        case str():
            return {"role": "user", "content": message}
        case [str(role), content]:
            return {"role": role, "content": content}
    raise TypeError(f"a message is a dict, a (role, content) pair or text, not {message!r:.80}")
