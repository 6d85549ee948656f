"""The steps through the shop's pages that several oracles take."""

from decimal import Decimal
from urllib.parse import urljoin

from playwright.sync_api import Locator, Page

from tasks.oscar.shop import Row

ADDRESS_FIELDS = "first_name", "last_name", "line1", "line4", "postcode"
_PRESSABLE = ":is(a, button, input):visible"


def visit(page: Page, path: str) -> None:
    page.goto(urljoin(page.url, path))


def follow(target: Locator) -> None:
    """Click, and wait for the next page with its scripts."""
    with target.page.expect_navigation():
        target.click()


def press(within: Page | Locator, label: str) -> None:
    follow(within.get_by_text(label, exact=True).and_(within.locator(_PRESSABLE)).first)


def fill(within: Page | Locator, **fields: object) -> None:
    for name, value in fields.items():
        within.locator(f'[name="{name}"]:visible').fill(str(value))


def fill_address(page: Page, address: Row) -> None:
    fill(page, **{name: address[name] for name in ADDRESS_FIELDS})


def pounds(text: str) -> Decimal:
    return Decimal(text.strip().removeprefix("£").replace(",", ""))


def cell(page: Page, heading: str) -> str:
    return page.locator(f'th:text-is("{heading}") + td').first.inner_text()


def column(page: Page, heading: str) -> list[str]:
    table = page.locator("table").filter(has=page.locator("th", has_text=heading)).last
    headings = [each.strip() for each in table.locator("tr:has(th) > *").all_inner_texts()]
    cells = table.locator(f"tbody > tr > :nth-child({headings.index(heading) + 1}):not(th)")
    return [each.strip() for each in cells.all_inner_texts()]


def search(page: Page, words: str) -> None:
    page.locator("#id_q").fill(words)
    press(page, "Search")


def open_product(page: Page, title: str) -> None:
    search(page, title)
    follow(page.get_by_title(title, exact=True))


def open_category(page: Page, name: str) -> None:
    """From the page where a customer starts."""
    follow(page.locator(".nav-list").get_by_role("link", name=name))


def cheapest_in_stock(page: Page) -> str:
    """The title, among the products that are listed."""
    listed = page.locator(".product_pod:has(.instock)")
    prices = map(pounds, listed.locator(".price_color").all_inner_texts())
    return min(zip(prices, listed.locator("h3").all_inner_texts(), strict=True))[1].strip()


def add_to_basket(page: Page, title: str, quantity: int) -> None:
    """It ends on the basket's page, since only that takes a quantity."""
    search(page, title)
    press(page, "Add to basket")
    visit(page, "/basket/")
    line = page.locator(".basket-items", has_text=title)
    line.get_by_role("spinbutton").fill(str(quantity))
    line.get_by_role("button", name="Update").click()
    line.locator(f'[name$=quantity][value="{quantity}"]').wait_for()


def apply_voucher(page: Page, code: str) -> None:
    """On the basket's page."""
    page.get_by_role("link", name="I have a voucher code").click()
    fill(page, code=code)
    press(page, "Add voucher")


def check_out(page: Page, address: Row, method: str) -> None:
    visit(page, "/checkout/")
    if "id" in address:
        follow(page.locator(f"#select_shipping_address_{address['id']} .ship-address"))
    else:
        fill_address(page, address)
        press(page, "Continue")
    follow(page.locator(f'form:has([name=method_code][value="{method}"]) button'))
    press(page, "Continue")
    press(page, "Place order")


def edit_product(page: Page, title: str) -> None:
    visit(page, f"/dashboard/catalogue/?title={title}")
    press(page, title)


def edit_stock(page: Page, title: str, field: str, value: object) -> None:
    edit_product(page, title)
    page.get_by_role("link", name="Stock and pricing").click()
    fill(page, **{f"stockrecords-0-{field}": value})
    press(page, "Save")


def set_order_status(page: Page, number: str, status: str) -> None:
    visit(page, f"/dashboard/orders/{number}/")
    page.locator("#order_status_form select").select_option(status)
    press(page, "Change status")
