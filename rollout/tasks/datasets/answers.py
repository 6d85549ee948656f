"""Compares an agent's answer with the expected one, as a person would."""

import re
import unicodedata
from decimal import Decimal
from itertools import groupby

from rollout.core.types import ChatMessages

_VARIANTS = {
    "'": "\u2018\u2019\u201a\u201b\u2039\u203a\u2032",
    '"': "“”„‟«»「」『』《》〈〉〝〞〟",
    "-": "\u2010\u2013\u2014\u2212",
    "/": "\u2044",
    # The full stops of Chinese, Devanagari, Urdu, Armenian, Ethiopic, Burmese, Khmer and Tibetan.
    ".": "\u3002\u0964\u0965\u06d4\u0589\u1362\u104b\u17d4\u0f0d",
}
_PLAIN_MARKS = {ord(each): plain for plain, variants in _VARIANTS.items() for each in variants}
#: What is written before characters that NFKC would otherwise run into their neighbours.
_POSITIONS = {"<super>": "^", "<sub>": "_", "<fraction>": " "}
#: Marks where such characters end. No answer holds it, since invisible ones are taken out first.
_END = "\N{WORD JOINER}"
_WRAPPING = "\"'`*"
_CURRENCY = "[$€£¥₹]"
# A point is a decimal point unless it cannot be, and a comma before three digits groups them.
_NUMBER = re.compile(
    r"""(?<![\w.,])(?:
        (?P<grouped>[1-9]\d{0,2}(?P<mark>[, '])\d{3}(?:(?P=mark)\d{3})*(?:\.\d+)?)
      | (?P<european>[1-9]\d{0,2}(?:(?:[. ]\d{3})+,\d+|(?:\.\d{3}){2,})|(?:0|[1-9]\d*),\d+)
      | (?P<plain>(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+)
    )(?![.,]?\d)""",
    re.VERBOSE,
)
_AMOUNT = re.compile(rf"(-?)({_CURRENCY})?(-?[\d.]+)({_CURRENCY}|%)?")


def first_answer(chat_messages: ChatMessages) -> str | None:
    """Returns the agent's first message among the `chat_messages`, if it has sent one. The chat
    opens with a greeting of ours.
    """
    said = (each["message"] for each in chat_messages[1:] if each["role"] == "assistant")
    return next(said, None)


def is_same_answer(given: str, expected: str) -> bool:
    """Compares the `given` answer with the `expected` one, as a data set's rows are scored.

    rollout.is_same_answer("1,250.00", "1250")  # True
    """
    texts = _normal(given), _normal(expected)
    one, other = (_compact(_NUMBER.sub(_plain_number, each)) for each in texts)
    if one == other or _compact(texts[0]) == _compact(texts[1]):
        return True
    amounts = [_AMOUNT.fullmatch(each) for each in (one, other)]
    if not (amounts[0] and amounts[1]):
        return False
    # One side may leave the unit out.
    units = {each[2] or each[4] for each in amounts if each} - {None}
    return len({each[1] + each[3] for each in amounts if each}) == 1 and len(units) <= 1


def _normal(text: str) -> str:
    text = re.sub(r"(?<=\d)(ˢᵗ|ⁿᵈ|ʳᵈ|ᵗʰ)", lambda x: unicodedata.normalize("NFKC", x[0]), text)
    visible = (each for each in text if unicodedata.category(each) != "Cf")
    text = "".join(_spelled(mark, "".join(run)) for mark, run in groupby(visible, _position))
    # A digit that follows a power is no part of it.
    text = re.sub(rf"{_END}(?=\d)", " ", text).replace(_END, "")
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).casefold()
    return _unwrapped(" ".join(text.split())).replace("''", '"')


def _position(character: str) -> str:
    if character in "ªº™℠":  # they are raised, but are no power
        return ""
    return _POSITIONS.get(unicodedata.decomposition(character).partition(" ")[0], "")


def _spelled(mark: str, run: str) -> str:
    """Writes a power, a subscript or a fraction as it is typed, such as ^2, _2 or 1/2."""
    if not mark:
        return run
    run = unicodedata.normalize("NFKC", run).translate(_PLAIN_MARKS)
    if mark != " " and not re.fullmatch(r"-?\d+|.", run):
        run = f"({run})"
    return f"{mark}{run}{_END}"


def _unwrapped(text: str) -> str:
    """Takes off last full stops, and marks that stand at both ends. A lone mark is the answer's."""
    while True:
        if len(text) > 1 and text.endswith(".") and not text.endswith("..."):
            text = text[:-1].strip()
        elif len(text) > 2 and text[0] == text[-1] and text[0] in _WRAPPING and text[1:-1].strip():
            text = text[1:-1].strip()
        else:
            return text


def _compact(text: str) -> str:
    return re.sub(r" ?([^\w ]) ?", r"\1", text)


def _plain_number(match: re.Match[str]) -> str:
    if match["european"]:
        digits = re.sub("[. ]", "", match[0]).replace(",", ".")
    else:
        digits = re.sub("[, ']", "", match[0])
    text = format(Decimal(digits), "f")
    # After a word it may be a version, and Python 3.10 is not Python 3.1.
    is_amount = not any(map(str.isalpha, match.string[: match.start()]))
    return text.rstrip("0").rstrip(".") if "." in text and is_amount else re.sub(r"\.0+$", "", text)
