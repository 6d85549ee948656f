"""The cookies and storage that a WACZ file's `browserState` gives a page to start with."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

_COOKIE_KEYS = {"name", "value", "httpOnly", "secure"}
_SAME_SITE = {"strict": "Strict", "lax": "Lax", "none": "None", "no_restriction": "None"}


def _listed(cookies: Any) -> list[Any]:
    """They may be given by origin."""
    if isinstance(cookies, dict):
        cookies = [{"url": url, **each} for url, own in cookies.items() for each in own]
    return [*map(_for_playwright, cookies)]


class BrowserState(BaseModel):
    #: As Playwright takes them.
    cookies: Annotated[list[Any], BeforeValidator(_listed)] = []
    #: The items of each origin.
    local: dict[str, dict[str, str]] = Field(default={}, alias="localStorage")
    session: dict[str, dict[str, str]] = Field(default={}, alias="sessionStorage")

    @property
    def origins(self) -> list[str]:
        """Those that have stored anything."""
        both = (*self.local.items(), *self.session.items())
        return sorted({origin for origin, items in both if items and origin.startswith("http")})


def _for_playwright(cookie: dict[str, Any]) -> dict[str, Any]:
    """Leaves its expiry out, which is in the past by now."""
    kept = {key: each for key, each in cookie.items() if key in _COOKIE_KEYS}
    if same_site := _SAME_SITE.get((cookie.get("sameSite") or "").lower()):
        kept["sameSite"] = same_site
    if cookie.get("domain"):
        return kept | {"domain": cookie["domain"], "path": cookie.get("path", "/")}
    return kept | {"url": cookie["url"]}
