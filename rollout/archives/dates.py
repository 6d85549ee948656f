"""The dates in an archive."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_EXPIRES = re.compile(r";\s*expires=([^;]*)", re.IGNORECASE)


def parse_date(text: str | None) -> datetime:
    """Returns an ISO date in UTC, or the present if there is none."""
    date = datetime.fromisoformat(text) if text else datetime.now(UTC)
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def with_lifetime(cookie: str, sent: datetime) -> str:
    """Rewrites a Set-Cookie header, whose date has passed by now, to last as long as it did."""

    def lifetime(found: re.Match[str]) -> str:
        try:
            expires = parsedate_to_datetime(found[1]).replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            return ""
        seconds = round((expires - sent).total_seconds())
        return "" if "max-age" in cookie.lower() else f"; Max-Age={seconds}"

    return _EXPIRES.sub(lifetime, cookie)
