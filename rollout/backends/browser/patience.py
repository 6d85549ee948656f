"""Keeps a busy machine from showing as an agent's mistake.

An element action gives up after half a second. That is the agent's error only if Playwright found
the element unfit meanwhile; if it merely had no time to look, it gets more.
"""

import re
import time
from collections.abc import Callable

from playwright.sync_api import TimeoutError as PlaywrightTimeout

ELEMENT_TIMEOUT_MS = 500
#: For what has nothing to wait for but the machine.
PATIENT_TIMEOUT_MS = 5000
# Playwright pauses this long only after several attempts have found something in the way.
_FOUND_UNFIT = re.compile(r"^\s*(- |\d+ . )waiting [15]00ms$", re.MULTILINE)


def patience_ms(deadline: float) -> float:
    """Never far past the step's time for acting, which ends at the monotonic `deadline`."""
    return min(PATIENT_TIMEOUT_MS, max(ELEMENT_TIMEOUT_MS, 1000 * (deadline - time.monotonic())))


def patiently(deadline: float, repeatable: Callable[..., object], *arguments: object) -> None:
    try:
        repeatable(*arguments, timeout=ELEMENT_TIMEOUT_MS)
    except PlaywrightTimeout as error:
        if _FOUND_UNFIT.search(error.message):
            raise
        repeatable(*arguments, timeout=patience_ms(deadline))
