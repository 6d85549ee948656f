"""MobileGym's environment class on a page of ours."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollout.suites.mobilegym.harness import Awaitable, harness_of

if TYPE_CHECKING:
    from playwright.sync_api import Page

HOST = "phone.localhost"
SCREEN = 360, 800
#: Or each start would name its storage anew. Our episodes share none anyway.
_URL = f"http://{HOST}/?storageIsolation=off"
_SET_STATE = "([patch, options]) => { window.__SIM__.setState(patch, options); }"
# Half of a start is the import of its SD card into IndexedDB, which an episode rarely changes.
_WATCH_DATABASES = """() => {
  let state = 'unchanged';
  const { transaction } = IDBDatabase.prototype;
  IDBDatabase.prototype.transaction = function (stores, mode, ...rest) {
    if (mode === 'readwrite' && state === 'sealed') throw new Error('The episode is over.');
    if (mode === 'readwrite') state = 'changed';
    return transaction.call(this, stores, mode, ...rest);
  };
  window.__sealDatabases = () => state === 'unchanged' && Boolean(state = 'sealed');
}"""


def seal_databases(page: "Page") -> bool:
    """Returns whether IndexedDB is as the phone's start left it. It then stays so."""
    return page.evaluate("() => window.__sealDatabases?.()") is True


def phone_on(page: "Page", checkout: Path, has_all_data: bool) -> Any:
    """Its points are the page's pixels."""
    size = {"physical_size": SCREEN, "device_scale_factor": 1, "coord_space": "physical"}
    phone = _phone_class(checkout)(url=_URL, verbose=False, **size)
    phone._page, phone.has_all_data = Awaitable(page), has_all_data
    return phone


@cache
def _phone_class(checkout: Path) -> Any:
    harness = harness_of(checkout)

    class Phone(harness.MobileGymEnv):  # type: ignore[misc,name-defined]
        async def reset(self, app_ids: list[str] | None = None) -> None:
            """Our tab is clean already, so one load is enough."""
            await self.page.goto(self.url)
            # With no app named, it loads the data of all, and fails if any is missing.
            await self._wait_ready(app_ids=app_ids or (None if self.has_all_data else ["-"]))
            await self.page.evaluate(_WATCH_DATABASES)

        async def set_state(self, patch: Any, *, deep: bool = True, reload: bool = False) -> None:
            """Raises where theirs would go on with a task that is half set up."""
            await self.page.evaluate(_SET_STATE, [patch, {"deep": deep, "reload": reload}])
            if reload:
                await self._wait_ready()

        async def get_observation(self) -> Any:
            """With no screenshot, which no judge reads."""
            return harness.Observation(route=await self.get_route(), state=await self.get_state())

    return Phone
