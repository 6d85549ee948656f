import pytest

from tests.support.site import Reply

LOG = """<script>log = []; for (const type of ['click', 'dblclick', 'contextmenu', 'keydown', 'keyup',
 'mousedown', 'mouseup', 'input']) addEventListener(type, e => log.push(
 [type, e.key ?? e.clientX, e.shiftKey].filter(x => x).join(' ')))</script>"""


def test_form_actions(browse):
    visit = browse(
        f"""{LOG}<input aria-label=Name value=old><textarea aria-label=Note>old</textarea>
        <select aria-label=Colour multiple><option>red<option>blue<option>green</select>"""
    )
    name, note, colour = map(visit.bid, ("Name", "Note", "Colour"))
    tricky = "é \"'); alert(1) // \\ 😀"
    visit.do(
        f"fill({name!r}, {tricky!r}) clear({note!r}) select_option({colour!r}, ['red', 'green'])"
    )
    values = "[...document.querySelectorAll('input, textarea, option:checked')].map(e => e.value)"
    assert visit.js(values) == [tricky, "", "red", "green"]
    visit.do(f"fill({name!r}, 'ab', True) press({name!r}, 'Backspace') focus({note!r})")
    assert visit.obs["focused_element_bid"] == note
    assert "keydown b" in visit.js("log")
    visit.do("keyboard_type('x') keyboard_insert_text('y') keyboard_press('z')")
    assert visit.js(values)[:2] == ["a", "xyz"]


def test_mouse_and_held_keys(browse):
    visit = browse(f"{LOG}<style>button:hover::after {{content: '!'}}</style><button>Go</button>")
    go = visit.bid("Go")
    assert "Go!" in visit.do(f"hover({go!r})")
    for action, expected in {
        f"dblclick({go!r})": "dblclick",
        f"click({go!r}, button='right')": "contextmenu",
        f"click({go!r}, modifiers=['Shift'])": "true",
        "mouse_click(101, 200)": "click 101",
        "mouse_dblclick(102, 200)": "dblclick 102",
        "mouse_move(1, 200) mouse_down(103, 200) mouse_up(104, 200)": "mousedown 103,mouseup 104",
        "mouse_drag_and_drop(105, 200, 106, 200)": "mousedown 105,mouseup 106",
        f"keyboard_down('Shift') click({go!r}) keyboard_up('Shift')": "true,keyup Shift",
    }.items():
        visit.js("log = []")
        visit.do(action)
        assert expected in ",".join(visit.js("log")), action


@pytest.mark.parametrize("intruder", ["<input type=checkbox>", "<iframe></iframe>"])
def test_a_click_follows_an_element_that_moves_before_the_press(browse, intruder):
    visit = browse(
        f"""<style>* {{margin: 0; padding: 0}} button, #gap * {{width: 90px; height: 90px}}</style>
        <div id=gap hidden>{intruder}</div>
        <button onmouseover="gap.hidden = false" onclick="this.textContent += '!'">Go</button>"""
    )
    assert "'Go!'" in visit.click("Go")
    assert not visit.js("document.querySelector(':checked')")


def test_a_click_on_the_holder_of_a_frame_is_made_once(browse):
    visit = browse(
        """<script>clicks = 0; shift = () => gap.height = 150 + clicks++</script>
        <iframe id=gap height=0></iframe><div role=group aria-label=Holder style="width: 300px">
        <iframe srcdoc="<script>onclick = top.shift</script>"></iframe></div>"""
    )
    visit.click("Holder")
    assert visit.js("clicks") == 1


@pytest.mark.parametrize(
    ("change", "error"),
    [("this.outerHTML = '<button>New</button>'", ""), ("veil.hidden = false", "went to [5] <div>")],
)
def test_a_click_goes_to_what_hovering_puts_in_its_elements_place(browse, change, error):
    visit = browse(
        f"""{LOG}<button onmouseover="{change}">Go</button>
        <div id=veil hidden style="position: fixed; inset: 0"></div>"""
    )
    said = visit.step(f"click({visit.bid('Go')!r})")
    assert error in said and bool(said) == bool(error)
    assert sum(each.startswith("click") for each in visit.js("log")) == 1


def test_scrolling_shows_in_the_same_step(browse):
    visit = browse(
        """<div id=box style='height:100px;overflow:auto'><button style='height:900px'>In</button></div>
        <p style='height:3000px'></p><button onclick='this.textContent="Hit"'>Far</button>"""
    )
    visit.do("scroll_at(20, 50, 0, 70)")
    assert visit.obs["extra_element_properties"][visit.bid("In")]["bbox"][1] == 8 - 70
    visit.do("mouse_move(300, 300) scroll(0, 250)")
    assert visit.js("scrollY") == 250
    assert "Hit" in visit.click("Far")


def test_drag_and_drop(browse):
    visit = browse(
        """<h1 draggable=true>From</h1>
        <h1 ondragover='return false' ondrop='this.textContent="Dropped"'>To</h1>"""
    )
    assert "Dropped" in visit.do(f"drag_and_drop({visit.bid('From')!r}, {visit.bid('To')!r})")


def test_an_upload_waits_for_a_slow_page_and_says_if_none_is_asked_for(browse, tmp_path):
    (tmp_path / "a.txt").write_text("x")
    visit = browse(
        """<input id=field type=file aria-label=File><button>Other</button><script>
        field.onmouseover = () => { for (const end = Date.now() + 2200; Date.now() < end;); }
        </script>""",
        upload_files=[tmp_path / "a.txt"],
    )
    visit.do(f"upload_file({visit.bid('File')!r}, 'a.txt')")
    assert visit.js("field.files[0].name") == "a.txt"
    assert "did not ask for files" in visit.step(f"upload_file({visit.bid('Other')!r}, 'a.txt')")


def test_only_offered_files_can_be_uploaded(browse, tmp_path):
    for name in ("a b.txt", "c.txt", "secret.txt"):
        (tmp_path / name).write_text("x")
    offered = [tmp_path / "a b.txt", tmp_path / "c.txt"]
    visit = browse("<input type=file aria-label=File>", upload_files=offered)
    field = visit.bid("File")
    for name in (str(tmp_path / "secret.txt"), "secret.txt", f"{tmp_path}/c.txt/../secret.txt"):
        assert "The task offers 'a b.txt'" in visit.step(f"upload_file({field!r}, {name!r})")
    assert "a b.txt" in visit.do(f"upload_file({field!r}, 'a b.txt')")
    assert "c.txt" in visit.do("mouse_upload_file(20, 15, 'c.txt')")


def test_history_and_tabs(browse, site):
    site.pages["/b"] = "<title>B</title>"
    visit = browse("<title>A</title>")
    for action, titles, active in [
        (f"goto({site.url('/b')!r})", ("B",), 0),
        ("go_back()", ("A",), 0),
        ("go_forward()", ("B",), 0),
        ("new_tab()", ("B", ""), 1),
        (f"goto({site.url('/')!r})", ("B", "A"), 1),
        ("tab_focus(0)", ("B", "A"), 0),
        ("tab_close()", ("A",), 0),
        ("tab_close()", ("",), 0),
    ]:
        visit.do(action)
        assert (visit.obs["open_pages_titles"], visit.obs["active_page_index"][0]) == (
            titles,
            active,
        )
        assert visit.info["task_info"]["url"] == visit.obs["url"]
    assert "no tab 3" in visit.step("tab_focus(3)")


@pytest.mark.parametrize(
    "opener",
    [
        "<a href=/pop target=_blank>Open</a>",
        "<button onclick=\"window.open('/pop')\">Open</button>",
    ],
)
def test_a_pop_up_becomes_active_until_it_closes(browse, site, opener):
    site.pages["/pop"] = Reply("<button onclick='window.close()'>Shut</button>", delay=0.3)
    visit = browse(opener)
    assert "Shut" in visit.click("Open")
    assert visit.obs["open_pages_urls"] == (site.url(), site.url("/pop"))
    assert "Open" in visit.click("Shut")
    assert len(visit.obs["open_pages_urls"]) == 1


def test_dialogs_are_dismissed_and_reported(browse):
    visit = browse("<button onclick=\"this.textContent = confirm('Sure?')\">Ask</button>")
    assert "'false'" in visit.click("Ask")
    assert visit.info["dialogs"] == [{"type": "confirm", "message": "Sure?"}]


def test_the_agents_mistakes_show_and_the_episode_goes_on(browse):
    visit = browse(
        """<button disabled>Off</button><button onclick='this.remove()'>Once</button>
        <button style='position:absolute;top:99px'>Under</button>
        <div style='position:absolute;top:90px;width:200px;height:60px'></div>"""
    )
    once = visit.bid("Once")
    visit.click("Once")
    for action, complaint in {
        f"click({once!r})": "Could not find",
        "click('\"], button, [x=\"')": "Could not find",
        "click('zz9')": "Could not find",
        f"click({visit.bid('Off')!r})": "is disabled",
        f"click({visit.bid('Under')!r})": "intercepts pointer events",
        f"fill({visit.bid('Under')!r}, 'x')": "not an <input>",
        "keyboard_press('NoSuchKey')": "Unknown key",
        "noop(1e9)": "longer than one step",
        "cheat()": "Unknown action",
    }.items():
        assert complaint in visit.step(action), action
        assert visit.obs["last_action"] == action
    assert visit.step("noop(1)") == ""


@pytest.mark.parametrize("address", ["/file", "/nothing", "mailto:a@b.test"])
def test_a_new_tab_that_gets_no_page_is_closed(browse, site, address):
    site.pages["/file"] = Reply("data", headers={"Content-Disposition": "attachment"})
    site.pages["/nothing"] = Reply(status=204)
    visit = browse(
        f"<a target=_blank href={address}>Get</a><button onclick=\"window.open('{address}')\">Pop</button>"
    )
    for name in ("Get", "Pop"):
        assert "Get" in visit.click(name)
        assert visit.obs["open_pages_urls"] == (site.url(),)


def test_a_slow_machine_is_not_the_agents_error(browse):
    stall = "for (const end = Date.now() + 700; Date.now() < end;);"
    visit = browse(
        f"""<button onmousemove='this.onmousemove = null; {stall}' onclick='{stall} this.append("!")'
        style='margin-top: 2000px'>Far</button>"""
    )
    assert "button 'Far!'" in visit.click("Far")


@pytest.mark.parametrize("kind", ["", "multiple"])
@pytest.mark.parametrize("wanted", ["b", "Two", "Th ree", "Th  ree"])
def test_a_choice_has_the_effect_that_playwrights_has(browse, kind, wanted):
    markup = f"""<select {kind} aria-label=List><option selected>a<option value=b>Two<option>Th ree</select>
        <script>log = []; for (const name of ['input', 'change']) addEventListener(name, (e) =>
        log.push([name, e.composed, [...e.target.selectedOptions].map((x) => x.index)]))</script>"""
    visit = browse(markup)
    visit.env.page.locator("select").select_option(wanted)
    expected, visit = visit.js("log"), browse(markup)
    visit.do(f"select_option('{visit.bid('List')}', {wanted!r})")
    assert visit.js("log") == expected != []


@pytest.mark.parametrize("reaction", ["location = '/next'", "alert('sure?')"])
def test_a_choice_may_set_off_a_navigation_or_a_dialog(browse, site, reaction):
    site.pages["/next"] = "arrived"
    visit = browse(f'<select aria-label=List onchange="{reaction}"><option>a<option>b</select>')
    visit.do(f"select_option('{visit.bid('List')}', 'b')")
    assert ("arrived" in visit.text) + len(visit.info["dialogs"]) == 1


def test_a_task_chooses_among_the_tabs_that_it_opens(browse):
    def open_another(page):
        page.context.new_page()
        page.bring_to_front()

    assert browse("first", before=open_another).obs["active_page_index"][0] == 0


SQUARE = "<svg xmlns='http://www.w3.org/2000/svg' width='40' height='40'/>"
ICON = f"""<style>.icon {{ content: url("data:image/svg+xml,{SQUARE}") }}
.icon:hover {{ content: url(/hover.svg) }}</style>
<script>top.log = []; for (const type of ['mousedown', 'click'])
  addEventListener(type, (e) => top.log.push(`${{type}} ${{e.target.className}}`))</script>
<div style="height: 90px"><span class=icon role=button aria-label=Like></span></div>"""


@pytest.mark.parametrize(
    "action",
    [
        "click({0!r})",
        "click({0!r}, modifiers=['Shift'])",
        "mouse_click(25, 25)",
        "mouse_down(25, 25) mouse_up(25, 25)",
    ],
)
def test_an_icon_is_pressed_once_its_hover_picture_has_loaded(browse, site, action):
    site.pages["/hover.svg"] = Reply(SQUARE, delay=0.2, headers={"Content-Type": "image/svg+xml"})
    visit = browse(ICON)
    visit.do(action.format(visit.bid("Like")))
    assert visit.js("log") == ["mousedown icon", "click icon"]


def test_a_press_that_hovering_diverts_is_kept_from_the_page(browse):
    visit = browse(f"{LOG}<style>button:hover {{ display: none }}</style><button>Go</button>")
    error = visit.step(f"click({visit.bid('Go')!r})")
    # The button flickers, so a second aim finds it either shown or hidden.
    assert error.endswith(("so it was not clicked.", "'Go' is not visible."))
    assert visit.js("log") == []
