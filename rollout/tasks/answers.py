"""Compares an agent's answer with the expected one, as a person would."""

import re
import unicodedata
from decimal import Decimal

from rollout.types import ChatMessages

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_RAISED = re.compile(r"(?<=\d)[⁰¹²³⁴-⁹]+")
_WRAPPING = "\"'`* "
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
    """The agent's first message, if it has sent one. The chat opens with a greeting of ours."""
    said = (each["message"] for each in chat_messages[1:] if each["role"] == "assistant")
    return next(said, None)


def is_same_answer(given: str, expected: str) -> bool:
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
    text = (
        unicodedata.normalize("NFKC", _RAISED.sub(r"^\g<0>", text))
        .translate(_PLAIN_MARKS)
        .casefold()
    )
    text = " ".join("".join(x for x in text if unicodedata.category(x) != "Cf").split())
    return text.strip(_WRAPPING).removesuffix(".").strip(_WRAPPING) or text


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
