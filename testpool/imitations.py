"""Pools that imitate what real sites document of their rules. None was made from a site's own configuration.

Limits on jobs are scaled down to fit a few hosts. Time limits aren't, so a test that wants one sets its own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from testpool.layout import ACCESS_POINT, DOMAIN, FILES
from testpool.site import SECOND_SCHEDD


class Imitation(NamedTuple):
    site: Mapping[str, Any]  # keywords of `Site`
    user_config: str = ""  # what a user there puts in roost/config.toml
    login: str = ACCESS_POINT  # the host where users type. On another, only the shared folder is any use


def requirement(condition: str, reason: str) -> str:
    return f"""
        SUBMIT_REQUIREMENT_NAMES = Site
        SUBMIT_REQUIREMENT_Site = {condition}
        SUBMIT_REQUIREMENT_Site_REASON = "{reason}"
    """


def _time_limit(action: str, seconds: str) -> str:
    return f"""
        SYSTEM_PERIODIC_{action} = JobUniverse == 5 && JobStatus == 2 && time() - EnteredCurrentStatus > {seconds}
        SYSTEM_PERIODIC_{action}_REASON = "The job ran for longer than the site allows."
    """


def _glidein(site: str) -> str:
    return f'GLIDEIN_Site = "{site}"\nSTARTD_ATTRS = $(STARTD_ATTRS) GLIDEIN_Site\n'


def _wrapper(tool: str, body: str) -> str:
    """It has no #! line, and talks. FILES must be first on PATH."""
    return f'PATH=${{PATH#{FILES}:}}\necho "Looking for a schedd for {tool}..."\n{body}\n'


_NO_WARNING = "MachineMaxVacateTime = 0\nWANT_VACATE = false\n"
_MIXED_GPUS = """\
DetectedGPUs="GPU-aaaaaaaa, GPU-bbbbbbbb"
GPU_aaaaaaaa=[ id="GPU-aaaaaaaa"; Capability=8.0; GlobalMemoryMb=40000; ]
GPU_bbbbbbbb=[ id="GPU-bbbbbbbb"; Capability=7.5; GlobalMemoryMb=8000; ]
"""
_CHOOSE_SCHEDD = f"export _CONDOR_SCHEDD_HOST=${{_CONDOR_SCHEDD_HOST:-{SECOND_SCHEDD}}}"

IMITATIONS = {
    # Glideins at several sites, one of them without Chirp. Every job names a project.
    "ospool": Imitation(
        {
            "nobody": True,
            "config": requirement("ProjectName =!= undefined", "Set +ProjectName.")
            + _time_limit("HOLD", "20 * 3600")
            + _NO_WARNING
            + "SUBMIT_ALLOW_GETENV = false",
            "host_config": {
                "ep1": _glidein("North") + "ENABLE_CHIRP = false",
                "ep2": _glidein("South"),
                "ep3": _glidein("West"),
            },
        },
        """[defaults]\ncondor."+ProjectName" = '"Birds"'\n""",
    ),
    # Its own machine has unlike GPUs and is kept for them. Other jobs flock.
    "chtc": Imitation(
        {
            "hosts": 2,
            "flocked": ("ep2",),
            "files": {"gpus": _MIXED_GPUS},
            "config": _time_limit("HOLD", "72 * 3600"),
            "host_config": {
                "ep1": f"""
                    MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {FILES}/gpus
                    ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES
                    START = TARGET.RequestGPUs > 0
                """
            },
        }
    ),
    # Users log in away from the schedds, and can change theirs. Submissions are small, and jobs have a flavour.
    "cern": Imitation(
        {
            "second_schedd": True,
            "config": _time_limit("REMOVE", 'ifThenElse(JobFlavour =?= "workday", 8 * 3600, 20 * 60)')
            + "MAX_JOBS_PER_SUBMISSION = 2",
            "host_config": {"ep1": f"START = false\nSCHEDD_HOST = {ACCESS_POINT}.{DOMAIN}"},
        },
        """[defaults]\ncondor."+JobFlavour" = '"workday"'\n""",
        login="ep1",
    ),
    # Requests are rewritten, a user may have few jobs, and the collector is too busy to answer.
    "desy": Imitation(
        {
            "hosts": 2,
            "files": {"condor_status": "#!/bin/sh\nexec sleep 100\n"},
            "config": _time_limit("REMOVE", "(RequestRuntime ?: 3 * 3600)")
            + """
                MAX_JOBS_PER_OWNER = 4
                JOB_TRANSFORM_NAMES = Lite
                JOB_TRANSFORM_Lite @=end
                    REQUIREMENTS JobUniverse == 5
                    EVALSET RequestMemory max({RequestMemory, 1500})
                @end
            """,
        }
    ),
    # Every job has an accounting tag, and two schedds share the users' homes.
    "igwn": Imitation(
        {
            "hosts": 2,
            "second_schedd": True,
            "config": requirement("AcctGroup =!= undefined", "Invalid value for search tag. Set accounting_group.")
            + _NO_WARNING,
        },
        '[defaults]\ncondor.accounting_group = "ligo.dev.o4.cbc"\n',
    ),
    # The tools are wrappers, which choose a schedd for a submission and ask all of them for the queue.
    "lpc": Imitation(
        {
            "hosts": 2,
            "second_schedd": True,
            "files": {
                **{
                    tool: _wrapper(tool, f'{_CHOOSE_SCHEDD}\nexec {tool} "$@"')
                    for tool in ("condor_submit", "condor_submit_dag")
                },
                **{tool: _wrapper(tool, f'exec {tool} "$@"') for tool in ("condor_rm", "condor_status")},
                "condor_q": _wrapper(
                    "condor_q", f'[ -n "$_CONDOR_SCHEDD_HOST" ] || condor_q "$@"\n{_CHOOSE_SCHEDD}\nexec condor_q "$@"'
                ),
            },
        }
    ),
}
