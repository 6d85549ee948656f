"""Makes every request that of the copy's own user."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.db import connections

# Staff can put markup into pages, and that must load nothing from elsewhere.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'"


def use_database(path: Path) -> None:
    connections.close_all()
    connections.settings["default"]["NAME"] = str(path)


def as_own_user(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def answer(request: Any) -> Any:
        # The task's file decides, not the session, so logging out cannot lock the agent out.
        user_id = Path("user").read_text()
        request.user = User.objects.filter(pk=user_id).first() or AnonymousUser()
        response = get_response(request)
        response["Cache-Control"] = "no-store"
        response["Content-Security-Policy"] = _POLICY
        response["Content-Length"] = len(response.content)  # keep-alive needs it
        return response

    return answer
