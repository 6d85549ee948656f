"""Builds the database from which every copy starts."""

from collections import defaultdict
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.utils.text import slugify

from tasks.oscar._site import invent
from tasks.oscar._site.settings import NOW, SHIPPING
from tasks.oscar._site.visitor import use_database


def build(path: Path) -> None:
    path.write_bytes(b"")
    use_database(path)
    # Making the tables straight from the models is many times quicker than migrating.
    settings.MIGRATION_MODULES = {each.label: None for each in apps.get_app_configs()}
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    with transaction.atomic():
        _Builder().fill()
    connection.cursor().execute("VACUUM")
    connection.close()


class _Builder:
    """Collects rows, numbering those of each model from 1, and inserts them in bulk."""

    def __init__(self) -> None:
        self.random = Random(0)
        self.rows: defaultdict[str, list[Any]] = defaultdict(list)

    def add(self, model: str, **values: Any) -> Any:
        row = apps.get_model(model)(**{"pk": len(self.rows[model]) + 1, **values})
        self.rows[model].append(row)
        return row

    def fill(self) -> None:
        apps.get_model("sites.Site").objects.update(domain="shop.example", name="Larkfield")
        name = "United Kingdom"
        self.add(
            "address.Country", pk="GB", printable_name=name, name=name, is_shipping_country=True
        )
        self.add_catalogue()
        self.add_vouchers()
        self.add_user("Shop", "Manager", is_staff=True, is_superuser=True)
        last_names = self.random.sample(invent.LAST_NAMES, len(invent.FIRST_NAMES))
        for first_name, last_name in zip(invent.FIRST_NAMES, last_names, strict=True):
            self.add_customer(first_name, last_name)
        for model, rows in self.rows.items():
            apps.get_model(model).objects.bulk_create(rows)

    def add_catalogue(self) -> None:
        kind = self.add("catalogue.ProductClass", name="Goods", slug="goods")
        self.add("partner.Partner", name="Larkfield Warehouse", code="warehouse")
        for name, of in {"Colour": "text", "Material": "text", "Weight (g)": "integer"}.items():
            code = name.split()[0].lower()
            self.add(
                "catalogue.ProductAttribute", product_class=kind, name=name, code=code, type=of
            )
        planned: list[tuple[Any, ...]] = []
        for index, (department, categories) in enumerate(invent.DEPARTMENTS.items(), 1):
            self.add_category(department, f"{index:04}", numchild=len(categories))
            for place, (name, noun, *usual) in enumerate(categories, 1):
                category = self.add_category(name, f"{index:04}{place:04}")
                models = self.random.sample(invent.MODELS, 2 * len(invent.BRANDS))
                for brand, model in zip(invent.BRANDS * 2, models, strict=True):
                    planned.append((category, f"{brand} {model} {noun}", *usual))
        self.random.shuffle(planned)
        codes = self.random.sample(range(10**9), len(planned))
        for number, each in zip(codes, planned, strict=True):
            self.add_product(f"501{number:09}", *each)

    def add_category(self, name: str, path: str, **values: Any) -> Any:
        place = {"path": path, "depth": len(path) // 4}
        return self.add("catalogue.Category", name=name, slug=slugify(name), **place, **values)

    def add_product(
        self, upc: str, category: Any, title: str, price: int, grams: int, materials: Any
    ) -> None:
        random, noun = self.random, title.split()[-1].lower()
        colour, material = random.choice(invent.COLOURS), random.choice(materials)
        scores = random.choices(list(invent.REVIEWS), (1, 2, 3, 5, 4), k=random.randrange(5))
        product = self.add(
            "catalogue.Product",
            product_class_id=1,
            title=title,
            slug=slugify(title),
            upc=upc,
            # In the form in which the dashboard's editor saves it, so that saving changes nothing.
            description=f"<p>This {noun} is of {colour} {material}. "
            f"{random.choice(invent.PROMISES)}</p>",
            rating=sum(scores) / len(scores) if scores else None,
        )
        self.add("catalogue.ProductCategory", product=product, category=category)
        self.add("catalogue.ProductImage", product=product, original=f"{noun}-{colour}.svg")
        weight = round(grams * random.uniform(0.6, 1.4))
        values = {"value_text": colour}, {"value_text": material}, {"value_integer": weight}
        for index, value in enumerate(values, 1):
            self.add(
                "catalogue.ProductAttributeValue", product=product, attribute_id=index, **value
            )
        self.add(
            "partner.StockRecord",
            product=product,
            partner_id=1,
            partner_sku=f"LW-{product.pk:04}",
            price=Decimal(round(price * random.uniform(70, 130))) / 100,
            num_in_stock=random.randrange(10, 100),
        )
        for score in scores:
            heading, body = invent.REVIEWS[score]
            said = {"score": score, "title": heading, "body": body}
            name = random.choice(invent.FIRST_NAMES)
            self.add("reviews.ProductReview", product=product, name=name, status=1, **said)

    def add_vouchers(self) -> None:
        everything = self.add("offer.Range", name="All", slug="all", includes_all_products=True)
        for code, percent in invent.VOUCHERS.items():
            name = f"{percent}% off"
            offer = self.add(
                "offer.ConditionalOffer",
                name=name,
                slug=slugify(name),
                offer_type="Voucher",
                condition=self.add("offer.Condition", range=everything, type="Count", value=1),
                benefit=self.add(
                    "offer.Benefit", range=everything, type="Percentage", value=percent
                ),
            )
            voucher = self.add(
                "voucher.Voucher",
                name=name,
                code=code,
                start_datetime=NOW - timedelta(days=30),
                end_datetime=NOW + timedelta(days=30),
            )
            self.add("voucher.Voucher_offers", voucher=voucher, conditionaloffer=offer)

    def add_user(self, first_name: str, last_name: str, **values: Any) -> Any:
        name = f"{first_name[0]}{last_name}{self.random.randrange(100, 1000)}".lower()
        return self.add(
            "auth.User",
            username=name,
            email=f"{name}@example.com",
            first_name=first_name,
            last_name=last_name,
            password="!",  # no password matches it
            date_joined=NOW - timedelta(days=self.random.randrange(400, 900)),
            **values,
        )

    def add_customer(self, first_name: str, last_name: str) -> None:
        random, user = self.random, self.add_user(first_name, last_name)
        addresses: list[dict[str, Any]] = []
        towns = random.sample(list(invent.TOWNS), 3)
        for street, town in zip(random.sample(invent.STREETS, 3), towns, strict=True):
            letters = "".join(random.choices(invent.POSTCODE_LETTERS, k=2))
            address = {
                "first_name": first_name,
                "last_name": last_name,
                "line1": f"{random.randrange(1, 120)} {street}",
                "line4": town,
                "postcode": f"{invent.TOWNS[town]} {random.randrange(1, 10)}{letters}",
                "country": self.rows["address.Country"][0],
            }
            saved = self.add("address.UserAddress", user=user, **address)
            saved.is_default_for_shipping, saved.hash = not addresses, saved.generate_hash()
            addresses.append(address)
        for name in random.sample(["Birthday", "New flat", "Holiday", "Presents"], 2):
            key = f"list{len(self.rows['wishlists.WishList']) + 1}"
            wishes = self.add("wishlists.WishList", owner=user, name=name, key=key)
            for product in random.sample(self.rows["catalogue.Product"], 2):
                self.add("wishlists.Line", wishlist=wishes, product=product, title=product.title)
        # Each has old orders that are closed, and recent ones in every open state.
        old = ["Shipped", "Cancelled", *random.choices(["Shipped", "Cancelled"], (3, 1), k=1)]
        recent = ["Processing", *["Pending"] * random.randint(1, 2)]
        for statuses, days in ((old, range(30, 360)), (recent, range(20))):
            for status, age in zip(statuses, random.sample(days, len(statuses)), strict=True):
                self.add_order(user, random.choice(addresses), status, age)

    def add_order(self, user: Any, address: dict[str, Any], status: str, days_ago: int) -> None:
        random = self.random
        records = random.sample(self.rows["partner.StockRecord"], random.randint(1, 3))
        lines = [(record, random.randint(1, 3)) for record in records]
        code, method, charge = random.choice(SHIPPING)
        total = sum(record.price * quantity for record, quantity in lines) + Decimal(charge)
        order = self.add(
            "order.Order",
            # Below 100001, where Oscar begins to number new orders.
            number=str(70000 + 100 * len(self.rows["order.Order"]) + random.randrange(100)),
            site_id=1,
            user=user,
            status=status,
            currency="GBP",
            date_placed=NOW - timedelta(days=days_ago, minutes=random.randrange(1, 600)),
            shipping_address=self.add("order.ShippingAddress", **address),
            shipping_code=code,
            shipping_method=method,
            **_amounts("total", total),
            **_amounts("shipping", Decimal(charge)),
        )
        for record, quantity in lines:
            line = self.add(
                "order.Line",
                order=order,
                product=record.product,
                title=record.product.title,
                upc=record.product.upc,
                stockrecord=record,
                partner_id=1,
                partner_name=self.rows["partner.Partner"][0].name,
                partner_sku=record.partner_sku,
                quantity=quantity,
                num_allocated=0,
                **_amounts("unit_price", record.price),
                **_amounts("line_price", record.price * quantity),
                **_amounts("line_price_before_discounts", record.price * quantity),
            )
            price = _amounts("price", record.price)
            self.add("order.LinePrice", order=order, line=line, quantity=quantity, **price)


def _amounts(name: str, amount: Decimal) -> dict[str, Decimal]:
    return {f"{name}_incl_tax": amount, f"{name}_excl_tax": amount}
