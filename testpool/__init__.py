"""A real HTCondor pool on one Debian machine, for tests and benchmarks.

An access point (`ap`) and execute hosts (`ep1`...) each get their own network, mounts and name. They run Debian's
daemons as root and share no working files. No traffic can leave the pool, and its daemons take each other's word.

It needs root and changes the machine: it installs packages, adds users, and writes to /opt and /var/lib.
"""

from testpool.host import Process
from testpool.pool import Pool
from testpool.site import Site
from testpool.system import PoolError, wait_for

__all__ = ["Pool", "PoolError", "Process", "Site", "wait_for"]
