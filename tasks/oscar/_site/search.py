"""A Haystack back end that searches the copy itself.

An index on disk would be shared by all copies, and Haystack's simple back end ignores categories,
sorting and all words but the last.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from django.db.models import Min, Q
from haystack import backends, models
from oscar.apps.catalogue.models import Product

_MOST_WORDS = 20


class _Result(models.SearchResult):  # type: ignore[misc]
    @property
    def object(self) -> Any:
        """Loads a page's products together, where Haystack would load them one by one."""
        return self._object or self.load()[self.pk]


class Backend(backends.BaseSearchBackend):  # type: ignore[misc]
    def search(self, query_string: str, **options: Any) -> dict[str, Any]:
        filters = json.loads(query_string)
        products = Product.objects.browsable().annotate(price=Min("stockrecords__price"))
        if "category__in" in filters:
            products = products.filter(categories__in=filters["category__in"])
        for word in filters.get("content", "").replace('"', " ").split()[:_MOST_WORDS]:
            stem = word.removesuffix("s")  # so that "kettles" finds a kettle
            in_text = Q(title__icontains=stem) | Q(description__icontains=stem)
            products = products.filter(in_text | Q(upc=word))
        order = [each.removesuffix("_exact") for each in options.get("sort_by", ())]
        found = list(products.order_by(*order, "pk").values_list("pk", flat=True))
        shown = found[options.get("start_offset") : options.get("end_offset")]
        load = cache(lambda: Product.objects.base_queryset().in_bulk(shown))
        results = [_Result("catalogue", "product", pk, 0, load=load) for pk in shown]
        return {"results": results, "hits": len(found)}


class Query(backends.BaseSearchQuery):  # type: ignore[misc]
    def build_query(self) -> str:
        return json.dumps(dict(_filters(self.query_filter)), default=str)


def _filters(node: Any) -> Iterator[tuple[str, Any]]:
    for child in node.children:
        if isinstance(child, tuple):
            yield child
        else:
            yield from _filters(child)


class Engine(backends.BaseEngine):  # type: ignore[misc]
    backend = Backend
    query = Query
