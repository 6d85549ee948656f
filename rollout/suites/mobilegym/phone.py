"""MobileGym's environment class on a page of ours."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollout.suites.mobilegym.harness import Awaitable, harness_of

if TYPE_CHECKING:
    from playwright.sync_api import Page

HOST = "phone.localhost"
SCREEN = 360, 800
_SET_STATE = "([patch, options]) => { window.__SIM__.setState(patch, options); }"


def phone_on(page: "Page", checkout: Path, has_all_data: bool) -> Any:
    """Its points are the page's pixels."""
    size = {"physical_size": SCREEN, "device_scale_factor": 1, "coord_space": "physical"}
    phone = _phone_class(checkout)(url=f"http://{HOST}/", verbose=False, **size)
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

        async def set_state(self, patch: Any, *, deep: bool = True, reload: bool = False) -> None:
            """Raises where theirs would go on with a task that is half set up."""
            await self.page.evaluate(_SET_STATE, [patch, {"deep": deep, "reload": reload}])
            if reload:
                await self._wait_ready()

        async def get_observation(self) -> Any:
            """With no screenshot, which no judge reads."""
            return harness.Observation(route=await self.get_route(), state=await self.get_state())

    return Phone
