"""Which addresses an agent may open. Pure: name look-up is passed in."""

import ipaddress
import socket
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

Endpoint = tuple[str, int]
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def endpoint(url: str) -> Endpoint | None:
    """Returns the host and port of a web address, and None for any other kind."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            return parts.hostname.rstrip("."), parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def origin(url: str) -> str:
    """Returns the origin of an address that Chromium has spelled."""
    return "/".join(url.split("/", 3)[:3])


def is_listed(target: Endpoint, patterns: Iterable[str]) -> bool:
    """Patterns are `host`, `host:port` or `*.domain`; a whole URL stands for its host and port."""
    host, port = target
    spelled = f"[{host}]" if ":" in host else host
    for pattern in patterns:
        literal = pattern.lower().replace("[", "[[]")
        if endpoint(pattern) == target or any(
            fnmatchcase(each, literal) for each in (host, spelled, f"{spelled}:{port}")
        ):
            return True
    return False


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        wrapped = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or wrapped or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def literal_address(host: str) -> str | None:
    """Returns the IP address that `host` spells, in any form a browser reads, as in `0x7f.1`."""
    if host == "localhost" or host.endswith(".localhost"):
        return "127.0.0.1"
    if ":" in host:
        return host
    try:
        return socket.inet_ntoa(socket.inet_aton(host))
    except (OSError, ValueError):
        return None


def site_of(server: Endpoint) -> str:
    """Returns the last two labels of a name, which tell a site from a third party."""
    return literal_address(server[0]) or ".".join(server[0].split(".")[-2:])


def refusal(
    url: str,
    own: Collection[Endpoint],
    allowed_hosts: Collection[str] | None,
    resolve: Callable[[str], Iterable[str]],
) -> str | None:
    """Returns why `url` may not be opened, or None if it may."""
    target = endpoint(url)
    if target is None:
        return "only http and https addresses can be opened"
    if target in own:
        return None
    if allowed_hosts is not None:
        return None if is_listed(target, allowed_hosts) else "its host is not an allowed one"
    literal = literal_address(target[0])
    addresses = [literal] if literal else list(resolve(target[0]))
    if not all(map(is_public, addresses)):
        return "it is a local or private address that the task does not use"
    return None
