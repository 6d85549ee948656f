"""Says which WebSockets a tab may open, as rules that Chromium applies by itself.

Chromium does not pause a WebSocket for the guard, so its verdicts have to be given beforehand.
"""

import re
import threading
from collections.abc import Iterable, Mapping

from rollout.backends.browser import addresses
from rollout.backends.browser.addresses import Endpoint
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.network.guard import AddressGuard
from rollout.backends.browser.network.writes import WriteRule

_UNTHROTTLED = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
#: A name with a dot, which ends in a letter and is not `*.localhost`. Only a server with a
#: certificate for that name gets a request.
_PUBLIC_BY_TLS = [
    ("wss://*.localhost{.}?:*/*", False),
    *((f"wss://*.*{letter}:*/*", True) for letter in "abcdefghijklmnopqrstuvwxyz"),
]
_ANY = "ws{s}?://*:*/*"
#: URL patterns in order, each with whether a WebSocket that it matches first may be opened.
SocketRules = list[tuple[str, bool]]


class SocketLimits:
    """Keeps the tabs of one slot supplied with the rules of its current episode."""

    def __init__(self, tabs: Mapping[str, Tab]) -> None:
        self._tabs, self._lock = tabs, threading.Lock()
        self._rules: SocketRules = []
        #: The servers of the episode's foreign pages, and of its own pages' WebSockets.
        self.visited: set[Endpoint] = set()

    def renew(self, guard: AddressGuard, writes: WriteRule) -> None:
        """Gives every tab the current rules. Call it before a page that they are for has come."""
        with self._lock:
            if (rules := _episode_rules(guard, writes, guard.own | self.visited)) != self._rules:
                self._rules = rules
                for tab in list(self._tabs.values()):
                    _send(tab, rules)

    def limit_new_tab(self, tab: Tab) -> None:
        with self._lock:
            if self._rules:
                _send(tab, self._rules)

    def limit_returned_tab(self, tab: Tab) -> None:
        with self._lock:
            _send(tab, self._rules)


def _send(tab: Tab, rules: SocketRules) -> None:
    listed = [{"urlPattern": x, "offline": not allowed, **_UNTHROTTLED} for x, allowed in rules]
    tab.post("Network.emulateNetworkConditionsByRule", {"matchedNetworkConditions": listed})


def _episode_rules(guard: AddressGuard, writes: WriteRule, known: set[Endpoint]) -> SocketRules:
    if guard.is_offline:
        return to_the_rest(is_public_allowed=False)
    rules: SocketRules = []
    for server, safe_paths in writes.read_only.items():
        rules += [(pattern, True) for path in safe_paths for pattern in _patterns(*server, path)]
        rules += to_servers([server], False)
    if writes.is_repeat:
        rules += to_servers(writes.own_among(known), True) + to_the_rest(is_public_allowed=False)
    elif guard.strayed:
        rules += to_servers(known, True)
        rules += to_listed([*guard.task_hosts, *(guard.allowed_hosts or ())])
        rules += to_the_rest(is_public_allowed=guard.allowed_hosts is None)
    return rules


def to_servers(servers: Iterable[Endpoint], is_allowed: bool) -> SocketRules:
    return [(pattern, is_allowed) for each in sorted(servers) for pattern in _patterns(*each)]


def to_listed(hosts: Iterable[str]) -> SocketRules:
    """Allows the hosts of a list such as `browser.allowed_hosts`."""
    rules: SocketRules = []
    for entry in hosts:
        host, _, port = entry.lower().rpartition(":")
        if server := addresses.endpoint(entry):
            rules += to_servers([server], True)
        elif port.isdecimal() and (":" not in host or host.endswith("]")):
            rules += to_servers([(host.strip("[]"), int(port))], True)
        else:
            name = entry.lower().strip("[]").removesuffix(":*")
            rules += [(pattern, True) for pattern in _patterns(name, "*")]
    return rules


def to_the_rest(is_public_allowed: bool) -> SocketRules:
    return [*(_PUBLIC_BY_TLS if is_public_allowed else ()), (_ANY, False)]


def _patterns(host: str, port: int | str, path: str = "/*") -> list[str]:
    """Returns a pattern for each scheme, since a pattern omits its scheme's default port."""
    name = f"[{_escaped(host)}]" if ":" in host else _escaped(host)
    return [f"{scheme}://{name}:{port}{_escaped(path)}" for scheme in ("ws", "wss")]


def _escaped(text: str) -> str:
    return re.sub(r"[:(){}?+\\]", r"\\\g<0>", text)
