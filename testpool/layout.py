"""Where the pool keeps things on the machine."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

# Installed once, and visible on every host.
RELEASES = Path("/opt/htcondor")
VENV = Path("/opt/roostpool/venv")

BASE = Path("/var/lib/roostpool")
LOCK = BASE / "lock"
WORK = BASE / "work"  # outlives the pool for a while, so that failures can be examined
LIVE = BASE / "live"  # goes with the pool
SITE = LIVE / "site.json"
KEEPER = LIVE / "keeper.pid"
HOST_NAMES = LIVE / "hosts"
CONDOR = LIVE / "condor"
DISKS = LIVE / "disks"
HOMES = LIVE / "homes"
SHARED = LIVE / "shared"
FILES = LIVE / "files"  # a site's own, visible on every host

USERS = ("alice", "bob")
DOMAIN = "pool.test"
ACCESS_POINT = "ap"
