"""Real widgets from npm, operated by bid and by coordinates."""

import pytest

from rollout.backends.tree import parse_tree
from tests.support import ROOT, need

WIDGETS = ROOT / ".tools/widgets"


class Hand:
    """Finds an element in the tree, and acts on it by its bid or at the centre of its box."""

    def __init__(self, visit, by_bid):
        self.visit, self.by_bid = visit, by_bid

    def find(self, wanted):
        test = wanted if callable(wanted) else lambda each: each.text == wanted
        found = [each.bid for each in parse_tree(self.visit.text) if each.bid and test(each)]
        assert found, self.visit.text
        return found[-1]

    def at(self, wanted):
        x, y, width, height = self.visit.obs["extra_element_properties"][self.find(wanted)]["bbox"]
        return f"{x + width / 2}, {y + height / 2}"

    def click(self, wanted):
        self.visit.do(
            f"click({self.find(wanted)!r})" if self.by_bid else f"mouse_click({self.at(wanted)})"
        )

    def fill(self, text):
        if self.by_bid:
            self.visit.do(f"fill({self.find(lambda x: x.takes_text)!r}, {text!r})")
        else:
            self.visit.do(
                f"mouse_click(250, 90) keyboard_press('Control+a') keyboard_type({text!r})"
            )

    def drag(self, source, target):
        if self.by_bid:
            self.visit.do(f"drag_and_drop({self.find(source)!r}, {self.find(target)!r})")
        else:
            self.visit.do(f"mouse_drag_and_drop({self.at(source)}, {self.at(target)})")

    def scroll(self, wanted, pixels):
        if self.by_bid:
            self.visit.do(f"hover({self.find(wanted)!r}) scroll(0, {pixels})")
        else:
            self.visit.do(f"scroll_at({self.at(wanted)}, 0, {pixels})")


@pytest.fixture(params=["bid", "coordinates"])
def widget(request, browse):
    need(WIDGETS.exists(), "run scripts/fetch_widgets.sh")

    def open_page(files, body, script):
        tags = (
            f"<script src={url}></script>"
            if url.endswith("js")
            else f"<link rel=stylesheet href={url}>"
            for url in (f"http://widgets.localhost/{name}" for name in files.split())
        )
        markup = f"{''.join(tags)}<body>{body}<script>{script}</script>"
        return Hand(
            browse(markup, static_sites={"widgets.localhost": WIDGETS}), request.param == "bid"
        )

    return open_page


def test_a_rich_text_editor(widget):
    hand = widget(
        "quill/dist/quill.js quill/dist/quill.snow.css",
        "<div id=box style='height: 150px'><p>old</p><p>words</p></div>",
        "editor = new Quill('#box', {theme: 'snow'})",
    )
    hand.fill("fresh")
    hand.visit.do("keyboard_press('Control+a')")
    hand.click("bold")
    assert hand.visit.js("editor.root.innerHTML") == "<p><strong>fresh</strong></p>"


def test_a_code_editor(widget):
    hand = widget(
        "ace-builds/src-min/ace.js",
        "<div id=box style='height: 150px'></div>",
        "editor = ace.edit('box', {value: 'old\\n'.repeat(99)})",
    )
    hand.fill("x = 1")
    assert hand.visit.js("editor.getValue()") == "x = 1"


def test_a_custom_select(widget):
    hand = widget(
        "choices.js/public/assets/scripts/choices.min.js choices.js/public/assets/styles/choices.css",
        "<select id=list><option>ash<option>birch<option>cedar</select>",
        "new Choices(list)",
    )
    hand.click(
        lambda each: each.role in ("combobox", "listbox") and each.parent.role == "RootWebArea"
    )
    hand.click(lambda each: each.role == "option" and "cedar" in each.text)
    assert hand.visit.js("list.value") == "cedar"


def test_a_date_picker(widget):
    hand = widget(
        "flatpickr/dist/flatpickr.min.js flatpickr/dist/flatpickr.css",
        "<input id=day aria-label=Day>",
        "flatpickr(day, {defaultDate: '2024-03-05'})",
    )
    assert "read-only" in hand.visit.step(f"fill({hand.find('Day')!r}, '2024-04-17')")
    hand.click("Day")
    hand.click(lambda each: each.has("clickable") and [x.role for x in each.children] == ["image"])
    hand.click("April 17, 2024")
    assert hand.visit.js("day.value") == "2024-04-17"


@pytest.mark.parametrize("fallback", ["false", "true"], ids=["native", "pointer"])
def test_a_sortable_list(widget, fallback):
    hand = widget(
        "sortablejs/Sortable.min.js",
        "<div id=list>"
        + "".join(f"<div style='height: 50px'>{x}</div>" for x in "ABCD")
        + "</div>",
        f"new Sortable(list, {{forceFallback: {fallback}}})",
    )
    hand.drag("A", "C")
    assert hand.visit.js("list.textContent") == "BCAD"


def test_a_virtual_list(widget):
    hand = widget(
        "clusterize.js/clusterize.min.js clusterize.js/clusterize.css",
        "<div id=area class=clusterize-scroll><div id=rows class=clusterize-content></div></div>",
        """new Clusterize({scrollId: 'area', contentId: 'rows', rows_in_block: 10, rows: Array.from(
        {length: 9999}, (_, n) => `<div style="height: 20px">row ${n}</div>`)});
        rows.onclick = (event) => document.title = event.target.textContent""",
    )
    assert "row 5003" not in hand.visit.text
    hand.scroll(lambda each: each.has("scrollable"), 100_000)
    hand.click("row 5003")
    assert hand.visit.obs["open_pages_titles"] == ("row 5003",)


def test_a_modal_dialog(widget):
    hand = widget(
        "bootstrap/dist/js/bootstrap.min.js bootstrap/dist/css/bootstrap.min.css",
        """<input id=town aria-label=Town><button data-bs-toggle=modal data-bs-target=#box>Open</button>
        <div id=box class="modal fade" tabindex=-1><div class="modal-dialog modal-dialog-centered">
        <div class=modal-content><button data-bs-dismiss=modal>Close</button></div></div></div>""",
        "",
    )
    town, opener = hand.find("Town"), hand.find("Open")
    hand.click("Open")
    assert "intercepts pointer events" in hand.visit.step(f"click({opener!r})")
    assert "cannot take the focus" in hand.visit.step(f"fill({town!r}, 'Oslo')")
    hand.click("Close")
    assert "value='Oslo'" in hand.visit.do(f"fill({town!r}, 'Oslo')")
