"""Tidy and untidy replies, which `benchmarks/makers.py` gives to the makers' own parsers."""

import json

from tests.support.formats import qwen, tagged, tars

AT = {"coordinate": [500, 300]}


def _on_a_computer(write):
    return [
        *(write(f"{kind}_click", **AT) for kind in ("left", "right", "middle", "double")),
        write("left_click", coordinate=[12.6, 700]),
        write("mouse_move", **AT) + "\n" + write("left_click_drag", coordinate=[9, 9], duration=1),
        write("type", text="Tromsø <b>"),
        write("key", keys=["enter"]),
        write("key", keys=["ctrl", "shift", "t"]),
        write("key", keys=[" pagedown"]),
        write("scroll", pixels=-5),
        write("scroll", pixels=3, **AT),
        write("wait", time=2),
        write("terminate", status="success"),
        f"<think>\nThe button.\n</think>\n\n{write('left_click', **AT)}\nDone.",
        write("left_click", **AT).replace("\n", "\r\n"),
    ]


def _as_json():
    call = {"name": "computer_use", "arguments": {"action": "left_click", **AT}}
    return [
        *_on_a_computer(qwen),
        f"I will click it.\n{json.dumps(call)}",
        f"```json\n{json.dumps(call)}\n```",
        f"<tool_call>\n{json.dumps(call, indent=2)}\n</tool_call>",
        f"<tool_call>\n{json.dumps(call)}",
        qwen("key", keys=["keys=[ctrl", "a]"]),
        qwen("key", keys=["['ctrl", "a"]),
    ]


_BOX = "start_box='(500,300)'"
_UI_TARS = [
    *(
        tars(f"{x}({_BOX})")
        for x in ("click", "left_single", "left_double", "right_single", "hover")
    ),
    *(tars(f"{x}({_BOX}, end_box='(20, 30)')") for x in ("drag", "select")),
    tars("click(point='<point>500 300</point>')"),
    tars("click(start_box='(100,200,300,400)')"),
    tars("drag(start_point='<point>1 2</point>', end_point='<point>500 300</point>')"),
    tars("hotkey(key='ctrl shift t')"),
    tars("hotkey(hotkey='arrowdown')"),
    tars("hotkey(key='ctrl space')"),
    tars("press(key='shift')"),
    tars("keydown(key='arrowup')"),
    tars("release(key='shift')"),
    tars("type(content='Tromsø\\n')"),
    tars("type(content='it's here')"),
    tars("type(content=' spaced')"),
    tars("type(content='open'"),
    tars(f"scroll({_BOX}, direction='down')"),
    tars("scroll(direction='Scroll Up')"),
    tars("finished(content='nine')"),
    tars(f"click({_BOX}"),
    tars("click(point='<point>500 300</point>')[EOS]"),
    tars(f"agent.click({_BOX})"),
    tars(f"click({_BOX})\n\ntype(content='both')"),
    f"Thought: It is there. Action: click({_BOX})",
    f"Action: hover({_BOX})\nThought: No.\nAction: click({_BOX})",
    f"Reflection: It failed.\nAction_Summary: Click it.\nAction: click({_BOX})",
]
REPLIES = {
    ("qwen2.5-vl", "OSWorld"): _as_json(),
    ("qwen3-vl", "OSWorld"): _as_json(),
    ("qwen3.5", "OSWorld"): [
        *_on_a_computer(tagged),
        tagged("left_click", text="ctrl+shift", **AT),
        tagged("scroll", pixels="-3.0", text="shift"),
        tagged("key", keys="enter"),
        tagged("type", text="[1, 2"),
        tagged("answer", text="9"),
        tagged("left_click", **AT).replace(">\n", ">").replace("\n<", "<"),
    ],
    ("qwen3-vl", "WebGym"): [
        qwen("left_click", coordinate=[100, 200, 300, 400]),
        qwen("type", text="kettle", **AT),
        *(qwen("scroll", direction=way) for way in ("up", "down")),
        qwen("go_back"),
        *(qwen("navigate", url=url) for url in ("example.com/a", "https://example.com")),
        f"It is below.</think>\nMemory: {{}}\n{qwen('wait')}".replace("\n<", "<"),
    ],
    ("ui-tars", "UI-TARS"): _UI_TARS,
    ("ui-tars-1.5", "UI-TARS"): _UI_TARS,
    ("fara", "Fara"): [
        *(qwen(action, **AT) for action in ("left_click", "click", "mouse_move", "hover")),
        qwen("type", text="kettle", **AT),
        qwen("input_text", text_value=7, press_enter=False, delete_existing_text=True, **AT),
        qwen("key", keys=["Control", "a"]),
        qwen("keypress", keys=["Escape"]),
        *(qwen("scroll", pixels=pixels) for pixels in (-3, 900)),
        *(qwen("visit_url", url=x) for x in ("a.org", "http://a.org/b c", "cheap kettles")),
        qwen("web_search", query="tea & cake"),
        qwen("history_back"),
        qwen("pause_and_memorize_fact", fact="It costs 9."),
        qwen("sleep", duration=1),
        qwen("terminate", status="success"),
        qwen("stop"),
        qwen("type", text="it", press_enter=False, **AT)
        .replace('"', "'")
        .replace("false", "False"),
    ],
}
