"""What kind of pool to start, and the HTCondor configuration that follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from testpool import apptainer
from testpool.layout import ACCESS_POINT, CONDOR, DOMAIN, RELEASES
from testpool.network import address

MEGABYTES_PER_CPU = 2048
SECOND_SCHEDD = f"two@{ACCESS_POINT}.{DOMAIN}"

_PATHS = """
BIN = $(RELEASE_DIR)/bin
SBIN = $(RELEASE_DIR)/sbin
LIB = $(RELEASE_DIR)/lib/condor
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOG = $(LOCAL_DIR)/log
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCK)
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
"""

_SECURITY = """
# Traffic is encrypted, so it costs what it does on a real site, but anyone may claim any identity.
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, CLAIMTOBE
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
""" + "".join(f"ALLOW_{level} = *\n" for level in ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR"))

_GUEST = """
# The hosts share one kernel, so they leave it alone.
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
ENABLE_IPV6 = false
RUNBENCHMARKS = false
MAIL = /bin/true
DOCKER =
SINGULARITY =
STARTER_NUM_THREADS_ENV_VARS = OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS
"""

_PACE = """
# Real sites take 20 to 300 s over each of these.
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_UPDATE_INTERVAL = 5
SCHEDD_INTERVAL = 5
SCHEDD_MIN_INTERVAL = 1
PERIODIC_EXPR_INTERVAL = 2
UPDATE_INTERVAL = 2
MASTER_UPDATE_INTERVAL = 5
CLASSAD_LIFETIME = 20
"""

_SECOND_SCHEDD = f"""
SCHEDD2 = $(SCHEDD)
SCHEDD2_ARGS = -local-name schedd2
SCHEDD2_LOG = $(LOG)/Sched2Log
SCHEDD2.SCHEDD_LOG = $(SCHEDD2_LOG)
SCHEDD2.SCHEDD_NAME = {SECOND_SCHEDD}
SCHEDD2.SPOOL = $(LOCAL_DIR)/spool2
SCHEDD2.SCHEDD_ADDRESS_FILE = $(LOCAL_DIR)/spool2/.schedd_address
SCHEDD2.SCHEDD_DAEMON_AD_FILE = $(LOCAL_DIR)/spool2/.schedd_classad
DAEMON_LIST = $(DAEMON_LIST) SCHEDD2
DC_DAEMON_LIST = + SCHEDD2
"""


@dataclass(frozen=True)
class Site:
    hosts: int = 3
    cpus: int = 2  # advertised by each execute host, whatever the machine has
    suite: str = "trixie"
    rate: str | None = None  # of every link, each way, as tc spells it: "200mbit"
    config: str = ""  # added on every host
    host_config: Mapping[str, str] = field(default_factory=dict)  # added on the named hosts
    static_slots: bool = False  # a slot per core, in place of one partitionable slot
    nobody: bool = False  # jobs run as nobody, not as their owner
    apptainer: bool = False  # hosts can run containers
    stock: bool = False  # HTCondor's own timers, in place of quick ones
    flocked: Sequence[str] = ()  # hosts that form another pool, to which the access point flocks
    second_schedd: bool = False  # on the access point, named SECOND_SCHEDD
    files: Mapping[str, str] = field(default_factory=dict)  # executable, in the folder FILES

    @property
    def managers(self) -> list[str]:
        """The hosts that have a collector."""
        return [ACCESS_POINT, *self.flocked[:1]]

    @property
    def execute_hosts(self) -> list[str]:
        return [f"ep{number}" for number in range(1, self.hosts + 1)]

    def condor_config(self, host: str) -> str:
        submits = host == ACCESS_POINT
        settings = {
            "RELEASE_DIR": RELEASES / self.suite / "usr",
            "LOCAL_DIR": CONDOR / host,
            "DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR SCHEDD" if submits else "MASTER STARTD",
            "CONDOR_HOST": f"{ACCESS_POINT}.{DOMAIN}",
            "NETWORK_HOSTNAME": f"{host}.{DOMAIN}",
            "NETWORK_INTERFACE": address(host),
            "TRUST_DOMAIN": DOMAIN,
            "UID_DOMAIN": "$(FULL_HOSTNAME)" if self.nobody and not submits else DOMAIN,
            "FILESYSTEM_DOMAIN": "$(FULL_HOSTNAME)",
            "NUM_CPUS": self.cpus,
            "MEMORY": self.cpus * MEGABYTES_PER_CPU,
        }
        if host in self.flocked:
            settings["CONDOR_HOST"] = f"{self.flocked[0]}.{DOMAIN}"
            if host in self.managers:
                settings["DAEMON_LIST"] = "MASTER COLLECTOR NEGOTIATOR STARTD"
        elif submits and self.flocked:
            settings |= {"FLOCK_TO": f"{self.flocked[0]}.{DOMAIN}", "MIN_FLOCK_LEVEL": 1}
        slots = "use feature : " + ("StaticSlots" if self.static_slots else "PartitionableSlot")
        own = [f"{name} = {value}" for name, value in settings.items()]
        parts = [
            *own,
            _PATHS,
            _SECURITY,
            _GUEST,
            "" if self.stock else _PACE,
            slots,
            apptainer.CONDOR_CONFIG if self.apptainer else "",
            _SECOND_SCHEDD if submits and self.second_schedd else "",
            self.config,
            self.host_config.get(host, ""),
        ]
        return "\n".join(parts) + "\n"
