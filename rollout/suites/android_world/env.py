"""AndroidWorld's environment class on a device of ours."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from android_env.components.adb_call_parser import AdbCallParser
from android_env.proto.a11y.android_accessibility_forest_pb2 import AndroidAccessibilityForest

from rollout.backends.android.device import Device
from rollout.backends.android.shell import refused
from rollout.backends.android.uitree import View
from rollout.suites.android_world.adb import Adb

_FLAGS = "checkable checked clickable enabled focusable focused long-clickable scrollable selected"


def env_on(device: Device, harness: SimpleNamespace) -> Any:
    controllers = harness.android_world_controller

    def elements_of(forest: Any) -> Any:
        return harness.representation_utils.forest_to_ui_elements(forest)

    class Controller(controllers.AndroidWorldController):  # type: ignore[misc,name-defined]
        #: Set for a judge, which would take an empty tree for an unsolved task.
        needs_a_screen = False

        def get_a11y_forest(self) -> Any:
            device.tree.begin_step()  # its code polls, for longer than one step may fail
            if not (views := device.views()) and self.needs_a_screen:
                raise refused(f"the judge got no UI tree: {device.tree.problem}")
            return forest_of(views)

        def get_ui_elements(self) -> Any:
            return elements_of(self.get_a11y_forest())

    class Env(harness.interface.AsyncAndroidEnv):  # type: ignore[misc,name-defined]
        def _get_state(self) -> Any:
            forest = self.controller.get_a11y_forest()
            return harness.interface.State(device.screenshot(), forest, elements_of(forest), {})

    adb: Any = Adb(device)
    calls = SimpleNamespace(execute_adb_call=AdbCallParser(adb).parse)
    return Env(Controller(calls, controllers.A11yMethod.NONE))


def forest_of(views: Sequence[View]) -> Any:
    forest = AndroidAccessibilityForest()
    nodes = forest.windows.add().tree.nodes
    ancestors: list[Any] = []
    for view in views:
        node = nodes.add(
            unique_id=int(view.bid),
            depth=view.depth,
            class_name=view.class_name,
            text=view.text,
            content_description=view.description,
            hint_text=view.hint,
            view_id_resource_name=view.resource_id,
            bounds_in_screen=dict(
                zip(("left", "top", "right", "bottom"), view.bounds, strict=True)
            ),
            is_editable=view.role == "textbox",
            is_visible_to_user=True,
            **{f"is_{flag.replace('-', '_')}": flag in view.flags for flag in _FLAGS.split()},
        )
        while ancestors and ancestors[-1].depth >= view.depth:
            ancestors.pop()
        if ancestors:
            ancestors[-1].child_ids.append(node.unique_id)
        ancestors.append(node)
    return forest
