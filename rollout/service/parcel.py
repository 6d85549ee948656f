"""Carries a plan, with the code that it names, from the driver to the actors."""

import contextlib
import os
import pickle
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ray import cloudpickle

from rollout import targets
from rollout.errors import ConfigError, describe
from rollout.plan import Plan


@dataclass(frozen=True)
class Parcel:
    """An actor imports the user's modules if it can, and otherwise takes their code by value."""

    imports: list[str]
    search_path: list[str]
    by_reference: bytes
    by_value: bytes | None

    @classmethod
    def pack(cls, plan: Plan) -> "Parcel":
        try:
            by_reference = cloudpickle.dumps(plan)
        except Exception as error:
            raise ConfigError(
                f"a task, reward or policy cannot be sent to the actors: {describe(error)}. "
                "Define it in a module, or make what cannot be pickled inside its methods."
            ) from None
        search_path = [os.path.abspath(each) for each in sys.path if not _is_installed(each)]
        return cls(plan.config.imports, search_path, by_reference, _pickle_by_value(plan))

    def open(self) -> Plan:
        known = set(sys.path)
        sys.path[:0] = [
            each for each in self.search_path if each not in known and os.path.isdir(each)
        ]
        try:
            for name in self.imports:
                targets.import_tree(name)
            plan: Plan = pickle.loads(self.by_reference)
        except (ConfigError, ImportError, AttributeError) as error:
            try:
                plan = pickle.loads(self.by_value or b"")
            except Exception:
                raise ConfigError(
                    f"{error} Install it on every node, or use `ray job submit --working-dir`."
                ) from error
        return plan


def _is_installed(path: str) -> bool:
    absolute = os.path.abspath(path)
    in_library = absolute.startswith(sysconfig.get_path("stdlib"))
    return in_library or bool({"site-packages", "dist-packages"} & set(Path(absolute).parts))


def _pickle_by_value(plan: Plan) -> bytes | None:
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as undo, contextlib.suppress(Exception):
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            ours = name.partition(".")[0] in ("rollout", "__main__", "__mp_main__")
            users_own = file and not ours and os.path.isabs(file) and not _is_installed(file)
            if users_own and name == module.__name__ and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(plan))
    return None
