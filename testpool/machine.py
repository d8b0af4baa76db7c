"""Prepare the machine for a pool, and clear one away. Callers hold the pool's lock."""

import dataclasses
import json
import shutil
import time
from pathlib import Path

from testpool import apptainer, network, release
from testpool.host import DATA_FOLDERS, kill_all
from testpool.layout import ACCESS_POINT, DOMAIN, FILES, HOMES, HOST_NAMES, LIVE, SHARED, SITE, USERS, WORK
from testpool.site import Site
from testpool.system import call, make_folder, need_packages, need_user, write_public

_KEEP_WORK_SECONDS = 3600


def install(site: Site) -> None:
    need_packages("iproute2", "nftables", "util-linux")
    release.install(site.suite)
    if site.apptainer:
        apptainer.install()
    need_user("condor", "--system")
    for user in USERS:
        need_user(user, "--create-home", "--shell=/bin/bash")
    for name in DATA_FOLDERS:
        Path("/", name).mkdir(exist_ok=True)


def lay_out(site: Site) -> None:
    """Create the folders and the network that the hosts have in common."""
    hosts = [ACCESS_POINT, *site.execute_hosts]
    make_folder(SHARED, 0o1777)
    for user in USERS:
        make_folder(HOMES / user, owner=user)
    make_folder(FILES)
    for name, text in site.files.items():
        (FILES / name).write_text(text)
        (FILES / name).chmod(0o755)
    make_folder(WORK)
    # Shared, so that a small disk mounted here later also appears on the access point.
    call("mount", "--bind", "--make-shared", WORK, WORK)
    names = [f"{network.address(host)} {host}.{DOMAIN} {host}\n" for host in hosts]
    write_public(HOST_NAMES, "".join(["127.0.0.1 localhost\n", *names]))
    network.create(hosts, site.rate)
    SITE.write_text(json.dumps(dataclasses.asdict(site)))


def clear() -> None:
    """Remove a pool, whether it is running, half made, or left by a killed owner."""
    if hosts := network.existing():
        kill_all(lambda: network.pids(hosts))
        network.delete(hosts)
    while f" {WORK} " in Path("/proc/self/mounts").read_text():
        call("umount", "--lazy", WORK)
    if LIVE.exists():
        shutil.rmtree(LIVE)
    for folder in WORK.glob("*"):
        if time.time() - folder.stat().st_mtime > _KEEP_WORK_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
