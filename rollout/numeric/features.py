"""How an element relates to the goal, and to each piece of text that the goal offers."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from rollout.backends.tree import TOGGLE_ROLES, Element

_ROLES = ("button", "link", "checkbox", "radio", "option", "tab", "menuitem")
_NAME_BUCKETS = 8
ELEMENT_FEATURES = 19 + len(_ROLES) + _NAME_BUCKETS
PAIR_FEATURES = 8


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


@dataclass(frozen=True)
class GoalText:
    """Something that could be typed, with the words that lead up to it in the goal."""

    text: str
    lead_in: frozenset[str]
    quoted: bool


class GoalWords:
    def __init__(self, goal: str, max_texts: int) -> None:
        self.text = goal
        self.words = set(words(goal))
        found = list(re.finditer(r'["“](.+?)["”]', goal))
        self.quoted = [match[1] for match in found]
        # Failing quotes: numbers, and names that do not start a sentence.
        found = found or list(
            re.finditer(r"(?<=[^.!?] )([A-Z]\w*(?: [A-Z]\w*)*|-?\d(?:[\w:/.-]*\w)?)", goal)
        )
        starts = [0, *(match.end() for match in found)]
        self.texts = [
            GoalText(
                match[1], frozenset(words(goal[start : match.start()])[-3:]), bool(self.quoted)
            )
            for start, match in zip(starts, found[:max_texts], strict=False)
        ]

    def place_of(self, name: str, flags: int = 0) -> float | None:
        """Where the goal mentions `name` as whole words, from 0 to 1."""
        match = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.text, flags) if name else None
        return match.start() / len(self.text) if match else None


def element_features(
    element: Element, label: str, goal: GoalWords, peers: Sequence[Element], last_action: str
) -> list[float]:
    """`label` is its name or, failing that, the text before it. `peers` are all on offer."""
    name, label_words = element.text[:200], words(label)
    place = goal.place_of(name)
    chosen = element.has("checked") or element.has("selected")
    is_choice = element.role in TOGGLE_ROLES or element.role == "option"
    same_role = [each for each in peers if each.role == element.role]
    bucket = zlib.crc32(name.lower().encode()) % _NAME_BUCKETS
    return [
        1,
        element.takes_text,
        name in goal.quoted,
        name.lower() in (each.lower() for each in goal.quoted),
        place is not None,
        goal.place_of(name, re.IGNORECASE) is not None,
        place or 0,
        sum(word in goal.words for word in label_words) / max(1, len(label_words)),
        chosen,
        is_choice and chosen != (place is not None),
        element.has("focused"),
        element.has("expanded"),
        element.takes_text and not element.value,
        bool(element.value) and element.value in goal.text,
        repr(element.bid) in last_action,
        peers.index(element) / len(peers),
        element is same_role[0],
        element is same_role[-1],
        1 / len(same_role),
        *(element.role == role for role in _ROLES),
        *(bool(name) and bucket == each for each in range(_NAME_BUCKETS)),
    ]


def pair_features(
    field: Element, label: str, index: int, goal: GoalWords, fields: Sequence[Element]
) -> list[float]:
    """For typing the goal's text number `index` into `field`."""
    text, label_words = goal.texts[index], words(label)

    def holds(each: Element) -> bool:
        return each.value in (text.text, "•" * len(text.text))

    return [
        1,
        text.quoted,
        sum(word in text.lead_in for word in label_words) / max(1, len(label_words)),
        holds(field),
        any(each.value == text.text for each in fields),
        fields.index(field) == index,
        index == 0,
        1 / len(goal.texts),
    ]
