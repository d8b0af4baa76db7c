"""A network namespace per host, each cabled to a switch that leads nowhere else."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from testpool.layout import ACCESS_POINT
from testpool.system import call

SUBNET = "198.18.7"  # reserved for benchmarking networks
SWITCH = "switch"
_PREFIX = "roostpool-"
_NAMESPACES = Path("/run/netns")


class Traffic(TypedDict):
    sent: int
    received: int


def namespace(host: str) -> Path:
    return _NAMESPACES / f"{_PREFIX}{host}"


def address(host: str) -> str:
    return f"{SUBNET}.{1 if host == ACCESS_POINT else 10 + int(host.removeprefix('ep'))}"


def existing() -> list[str]:
    """The hosts, and the switch, of a pool that is up or was killed."""
    return [path.name.removeprefix(_PREFIX) for path in _NAMESPACES.glob(f"{_PREFIX}*")]


def create(hosts: Sequence[str], rate: str | None) -> None:
    call("ip", "-batch", "-", input="".join(f"netns add {namespace(host).name}\n" for host in [SWITCH, *hosts]))
    switch = ["link add bridge0 up type bridge"]
    for host in hosts:
        switch.append(f"link add name {host} up master bridge0 type veth peer name eth0 netns {namespace(host).name}")
    _batch("ip", SWITCH, switch)
    for host in hosts:
        _batch("ip", host, [f"address add {address(host)}/24 dev eth0", "link set eth0 up", "link set lo up"])
    if rate:
        _batch("tc", SWITCH, [_shaping(host, rate) for host in hosts])
        for host in hosts:
            limit_sending(host, rate)


def limit_sending(host: str, rate: str) -> None:
    _batch("tc", host, [_shaping("eth0", rate)])


def _shaping(device: str, rate: str) -> str:
    return f"qdisc replace dev {device} root tbf rate {rate} burst 256kb latency 20ms"


def delete(hosts: Sequence[str]) -> None:
    call("ip", "-batch", "-", input="".join(f"netns delete {namespace(host).name}\n" for host in hosts))


def set_cable(host: str, plugged: bool) -> None:
    _batch("ip", SWITCH, [f"link set dev {host} {'up' if plugged else 'down'}"])


def admit_only_access_point(host: str, verdict: str) -> None:
    rule = f'iifname "eth0" ip saddr != {address(ACCESS_POINT)} {verdict}'
    rules = f"flush ruleset\ntable ip firewall {{\nchain input {{\ntype filter hook input priority 0\n{rule}\n}}\n}}\n"
    call("nsenter", f"--net={namespace(host)}", "nft", "--file", "/dev/stdin", input=rules)


def traffic() -> dict[str, Traffic]:
    links = json.loads(call("ip", "-netns", namespace(SWITCH).name, "-json", "-stats", "link", "show", "type", "veth"))
    # Counted at the switch, where in and out are the other way round.
    return {
        link["ifname"]: {"sent": link["stats64"]["rx"]["bytes"], "received": link["stats64"]["tx"]["bytes"]}
        for link in links
    }


def pids(hosts: Sequence[str]) -> list[int]:
    """Every live process on these hosts. Nothing else on the machine is in their namespaces."""
    wanted = {(status.st_dev, status.st_ino) for status in (namespace(host).stat() for host in hosts)}
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            status = os.stat(f"/proc/{name}/ns/net")
        except OSError:
            continue
        if (status.st_dev, status.st_ino) in wanted:
            found.append(int(name))
    return found


def _batch(tool: str, host: str, commands: Sequence[str]) -> None:
    call(tool, "-netns", namespace(host).name, "-batch", "-", input="\n".join(commands) + "\n")
