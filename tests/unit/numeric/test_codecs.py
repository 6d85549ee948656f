import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rollout.backends.registry import find_backend
from rollout.backends.screenshot import Screenshot
from rollout.numeric.elements import ElementCodec
from rollout.numeric.pixels import PixelCodec

TREE = """RootWebArea 'T'
\tStaticText 'City'
\t[1] textbox ''
\t[2] button 'Off', disabled=True
\t[3] combobox '' value='a'
\t\tMenuListPopup ''
\t\t\t[4] option "b's", selected=False
\t[5] paragraph ''
\t[6] button 'Go'"""


def encode(codec, goal, tree=TREE, backend="browser"):
    return codec.encode(
        {"goal": goal, "axtree_txt": tree, "last_action": ""}, find_backend(backend)
    )


def test_only_what_can_be_done_is_offered():
    codec = ElementCodec(8, 2)
    encoded = encode(codec, 'Enter the city "Paris" and go.')
    offered = [encoded.action(index) for index in codec.allowed(encoded.array)]
    assert offered == [
        "click('1')",
        "fill('1', 'Paris')",
        "select_option('3', \"b's\")",
        "click('6')",
    ]
    assert codec.index_of(encoded, {"action": 'Sure: select_option("3", ["b\'s"])'}) == 3
    assert codec.index_of(encoded, {"action": "fill('1', 'Rome')"}) is None
    assert "fill('1', 'New York')" in encode(codec, "Fly to New York on 3/4.").actions
    assert "go_back()" in encode(codec, "Go.", backend="android").actions


def test_a_crowded_page_keeps_what_the_goal_names():
    tree = "\n".join(f"[{n}] link 'item{n}'" for n in range(500))
    assert "click('444')" in encode(ElementCodec(4, 1), "Open item444.", tree).actions


@given(
    st.text(),
    st.lists(
        st.tuples(st.sampled_from(["button", "textbox", "StaticText"]), st.text()), max_size=9
    ),
)
def test_any_page_fits_the_space_and_leaves_an_action(goal, elements):
    codec = ElementCodec(4, 2)
    encoded = encode(
        codec, goal, "\n".join(f"[{n}] {role} {name!r}" for n, (role, name) in enumerate(elements))
    )
    assert encoded.array in codec.observation_space and len(codec.allowed(encoded.array))
    assert (
        ElementCodec.of_spaces(encoded.array.shape, len(encoded.actions)).part_sizes
        == codec.part_sizes
    )


def test_pixels_and_their_grid():
    codec = PixelCodec(42, 4)
    encoded = codec.encode(
        {"screenshot": Screenshot(pixels=np.full((200, 400, 3), 255, np.uint8))},
        find_backend("browser"),
    )
    assert encoded.array in codec.observation_space and encoded.array.min() == 1
    assert encoded.action(6) == "mouse_click(250, 75)"
    assert codec.index_of(encoded, {"action": "click('9')", "target_box": [240, 60, 10, 10]}) == 6
