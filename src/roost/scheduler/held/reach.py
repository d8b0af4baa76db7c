"""Which runners' addresses mean anything to which others."""

from ipaddress import ip_address

from roost.protocol.orders import Address


def may_reach(address: Address, its_site: str, askers_site: str) -> bool:
    """At another site, a private address belongs to some stranger's machine."""
    if its_site == askers_site:
        return True
    try:
        return ip_address(address[0]).is_global
    except ValueError:
        return False
