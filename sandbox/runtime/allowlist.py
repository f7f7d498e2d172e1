"""Which hosts and addresses a sandbox may reach. No I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")


class Allowlist:
    """Entries are `host:port`. A host is a name, `*.name`, an IPv4 address or an [IPv6] one."""

    def __init__(self, entries: Iterable[str]) -> None:
        pairs = (entry.rpartition(":") for entry in entries)
        self._entries = {(_canonical(host), int(port)) for host, _, port in pairs}
        self.hosts = {host for host, _ in self._entries}

    def plus(self, host: str, port: int) -> "Allowlist":
        return Allowlist(f"{each}:{number}" for each, number in {*self._entries, (host, port)})

    def lists(self, host: str, port: int) -> bool:
        host = _canonical(host)
        return (host, port) in self._entries or (
            _address(host) is None
            and any(
                port == listed_port and listed.startswith("*.") and host.endswith(listed[1:])
                for listed, listed_port in self._entries
            )
        )

    def admits(self, address: str, port: int) -> bool:
        """May a listed name lead here? Whoever controls the name could point it at the intranet."""
        return is_public(ip_address(address)) or self.lists(address, port)


def _canonical(host: str) -> str:
    host = host.strip("[]").removesuffix(".").lower()
    return str(_address(host) or host)


def _address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = IPv4Address(address.packed[-4:])
        if inner:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
