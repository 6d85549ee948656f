"""Oscar's pages, and the two classes that the shop adjusts."""

from decimal import Decimal
from typing import Any

from django.apps import apps
from django.urls import include, path
from oscar.apps.shipping.methods import FixedPrice
from oscar.apps.shipping.repository import Repository
from oscar.apps.wishlists.models import WishList

from tasks.oscar._site.settings import SHIPPING


def _shipping_method(code: str, name: str, charge: str) -> Any:
    method = FixedPrice(Decimal(charge), Decimal(charge))
    method.code, method.name = code, name
    return method


def _next_key() -> str:
    """A wish list's key is in its address, so a random one would differ in a replay."""
    return f"list{1 + max(WishList.objects.values_list('pk', flat=True), default=0)}"


Repository.methods = [_shipping_method(*each) for each in SHIPPING]
WishList.random_key = staticmethod(_next_key)

urlpatterns = [path("", include(apps.get_app_config("oscar").urls[0]))]
