"""Carries a plan, with the code that it names, from the driver to the actors."""

import contextlib
import io
import os
import pickle
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from ray import cloudpickle

from rollout.cluster.on_ray.driver_files import DriverNode
from rollout.config import imports
from rollout.core.errors import ConfigError, describe
from rollout.planning.plan import Plan
from rollout.tasks.attachment import Attachment
from rollout.tasks.node_files import DriverFiles, driver_files, use_driver_files


@dataclass(frozen=True)
class PackedPlan:
    """An actor imports the user's modules if it can, and otherwise takes their code by value."""

    imports: list[str]
    search_path: list[str]
    by_reference: bytes
    by_value: bytes | None
    #: The contents of attachments, by path. An actor fetches only those that it uses.
    files: dict[str, Any]
    #: Where an actor gets the archives that its node lacks.
    driver: DriverFiles

    @classmethod
    def pack(cls, plan: Plan) -> "PackedPlan":
        files: dict[str, Any] = {}
        try:
            by_reference = _dumps(plan, files)
        except Exception as error:
            raise ConfigError(
                f"a task, reward or policy cannot be sent to the actors: {describe(error)}. "
                "Define it in a module, or make what cannot be pickled inside its methods."
            ) from None
        search_path = [os.path.abspath(each) for each in sys.path if not _is_installed(each)]
        by_value, driver = _pickle_by_value(plan, files), driver_files() or DriverNode.here()
        return cls(plan.config.imports, search_path, by_reference, by_value, files, driver)

    def open(self) -> Plan:
        use_driver_files(self.driver)
        known = set(sys.path)
        sys.path[:0] = [
            each for each in self.search_path if each not in known and os.path.isdir(each)
        ]
        try:
            for name in self.imports:
                imports.import_tree(name)
            plan: Plan = self._loads(self.by_reference)
        except (ConfigError, ImportError, AttributeError) as error:
            try:
                plan = self._loads(self.by_value or b"")
            except Exception:
                raise ConfigError(
                    f"{error} Install it on every node, or use `ray job submit --working-dir`."
                ) from error
        return plan

    def _loads(self, data: bytes) -> Any:
        files = self.files

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, path: str) -> Attachment:
                return Attachment(Path(path), lambda: ray.get(files[path]))

        return Unpickler(io.BytesIO(data)).load()


def _dumps(plan: Plan, files: dict[str, Any]) -> bytes:
    class Pickler(cloudpickle.CloudPickler):
        def persistent_id(self, value: Any) -> str | None:
            if type(value) is not Attachment:
                return None
            if str(value.path) not in files:
                files[str(value.path)] = ray.put(value.read())
            return str(value.path)

    buffer = io.BytesIO()
    Pickler(buffer).dump(plan)  # type: ignore[no-untyped-call]
    return buffer.getvalue()


def _is_installed(path: str) -> bool:
    absolute = os.path.abspath(path)
    in_library = absolute.startswith(sysconfig.get_path("stdlib"))
    return in_library or bool({"site-packages", "dist-packages"} & set(Path(absolute).parts))


def _pickle_by_value(plan: Plan, files: dict[str, Any]) -> bytes | None:
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as undo, contextlib.suppress(Exception):
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            ours = name.partition(".")[0] in ("rollout", "__main__", "__mp_main__")
            users_own = file and not ours and os.path.isabs(file) and not _is_installed(file)
            if users_own and name == module.__name__ and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return _dumps(plan, files)
    return None
