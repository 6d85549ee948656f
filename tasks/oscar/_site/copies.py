"""Ties each request to one copy of the database, and to that copy's user."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.db import connection
from django.http import HttpResponseForbidden, HttpResponseRedirect

_COOKIE = "shop_copy"
_TOKEN = re.compile(r"([0-9]{1,9})-[0-9a-f]{32}")
# Staff can put markup into pages, and that must load nothing from elsewhere.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"


def use_database(path: Path) -> None:
    """For this thread only. With `mode=rw`, a late request cannot recreate a removed copy."""
    connection.close()
    connection.settings_dict = {**connection.settings_dict, "NAME": f"{path.as_uri()}?mode=rw"}


def choose_copy(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def answer(request: Any) -> Any:
        entering = request.path.startswith("/enter/")
        token = request.path[len("/enter/") :] if entering else request.COOKIES.get(_COOKIE, "")
        match, path = _TOKEN.fullmatch(token), settings.COPIES / f"{token}.sqlite3"
        if match and path.exists():
            use_database(path)
            # The token decides, not the session, so logging out cannot lock the agent out.
            request.user = User.objects.filter(pk=match[1]).first() or AnonymousUser()
            response = _enter(request, token) if entering else get_response(request)
        else:
            response = HttpResponseForbidden("There is no such copy of the shop.")
        response["Cache-Control"] = "no-store"
        response["Content-Security-Policy"] = _POLICY
        response["Content-Length"] = len(response.content)  # keep-alive needs it
        return response

    return answer


def _enter(request: Any, token: str) -> Any:
    response = HttpResponseRedirect("/dashboard/" if request.user.is_staff else "/catalogue/")
    # The browser may have been in another copy before.
    for name in (settings.SESSION_COOKIE_NAME, settings.OSCAR_RECENTLY_VIEWED_COOKIE_NAME):
        if name in request.COOKIES:
            response.delete_cookie(name)
    response.set_cookie(_COOKIE, token, httponly=True, samesite="Lax")
    return response
