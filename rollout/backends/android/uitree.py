"""A `uiautomator` dump as views, and as the same kind of text as a page's tree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from rollout.core.text import storable

# By the end of the class name, first match first.
_ROLES = {
    "EditText": "textbox",
    "AutoCompleteTextView": "textbox",
    "SearchAutoComplete": "textbox",
    "CheckBox": "checkbox",
    "RadioButton": "radio",
    "Switch": "switch",
    "SwitchCompat": "switch",
    "ToggleButton": "switch",
    "Button": "button",
    "SeekBar": "slider",
    "ProgressBar": "progressbar",
}
_FLAGS = ("focused", "selected", "scrollable", "password")
_NUMERIC_REFERENCES = re.compile(r"(?:&#\d{1,7};)+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class View:
    bid: str
    depth: int
    class_name: str
    text: str
    description: str
    resource_id: str
    #: Left, top, right and bottom, in pixels.
    bounds: tuple[int, int, int, int]
    flags: frozenset[str]
    hint: str = ""

    @property
    def center(self) -> tuple[int, int]:
        left, top, right, bottom = self.bounds
        return (left + right) // 2, (top + bottom) // 2

    @property
    def role(self) -> str | None:
        """The role is None for a view that only lays others out."""
        for ending, role in _ROLES.items():
            if self.class_name.endswith(ending):
                return role
        if "checkable" in self.flags:
            return "checkbox"
        if self.flags & {"clickable", "long-clickable"}:
            return "button"
        if "scrollable" in self.flags:
            return "list"
        if self.text:
            return "StaticText"
        if self.description:
            return "image" if self.class_name.endswith("ImageView") else "group"
        return None


def parse_dump(output: str) -> list[View]:
    """Returns the views that have an area, in order. Raises ValueError if there is no tree."""
    start, end = output.find("<hierarchy"), output.rfind("</hierarchy>")
    if not 0 <= start < end:
        raise ValueError(output.strip()[:200] or "no output")
    xml = _NUMERIC_REFERENCES.sub(_legal_references, output[start:end]) + "</hierarchy>"
    try:
        root = ElementTree.fromstring(_NOT_IN_XML.sub("\ufffd", xml))
    except ElementTree.ParseError as error:
        raise ValueError(f"broken XML: {error}") from None
    views = []
    stack, count = [(child, 0) for child in reversed(root)], 0
    while stack:
        node, depth = stack.pop()
        stack += [(child, depth + 1) for child in reversed(node)]
        left, top, right, bottom = map(int, re.findall(r"-?\d+", node.get("bounds", "0 0 0 0")))
        if right > left and bottom > top:
            named = (node.get(key, "") for key in ("class", "text", "content-desc", "resource-id"))
            class_name, text, description, resource_id = named
            flags = frozenset(key for key, value in node.items() if value == "true")
            box = (left, top, right, bottom)
            parts = class_name, text, description, resource_id
            views.append(View(str(count), depth, *parts, box, flags, node.get("hint", "")))
        count += 1
    if not views:
        raise ValueError("an empty tree")
    return views


def _legal_references(match: re.Match[str]) -> str:
    """`uiautomator dump` writes an emoji as two references to surrogates, which XML forbids."""
    units = "".join(chr(min(int(code), 0x10FFFF)) for code in re.findall(r"\d+", match[0]))
    return "".join(f"&#{ord(each)};" for each in _NOT_IN_XML.sub("\ufffd", storable(units)))


def to_text(views: list[View], activity: str, notes: Sequence[str] = ()) -> str:
    lines = [f"Screen {activity!r}", *(f"\tnote {each!r}" for each in notes)]
    printed: list[int] = []  # depths of the ancestors that have a line
    for view in views:
        while printed and printed[-1] >= view.depth:
            printed.pop()
        if role := view.role:
            printed.append(view.depth)
            lines.append("\t" * len(printed) + _line(view, role))
    return "\n".join(lines)


def _line(view: View, role: str) -> str:
    is_field = role == "textbox"
    name = view.description if is_field else view.text or view.description
    value = f" value={view.text!r}" if is_field and view.text else ""
    parts = [f"[{view.bid}] {role} {name!r}{value}"]
    if view.description not in ("", name):
        parts.append(f"description={view.description!r}")
    if "checkable" in view.flags:
        parts.append(f"checked={str('checked' in view.flags).lower()!r}")
    if "enabled" not in view.flags:
        parts.append("disabled=True")
    parts += [flag for flag in _FLAGS if flag in view.flags]
    if view.resource_id:
        parts.append(f"id={view.resource_id.rpartition('/')[2]!r}")
    return ", ".join(parts)
