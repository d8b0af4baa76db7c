"""Install roost and each peer, once, where every user and every host of the pool can run them."""

import shutil
from functools import cache
from pathlib import Path

from testpool import PoolError
from testpool.layout import VENV
from testpool.system import call, need_packages
from testpool.venv import Venv

PEERS = VENV.with_name("peers")
_FROM_PYPI = {
    "conda-pack": ["conda-pack"],
    "dask": ["dask[distributed]", "dask-jobqueue"],
    "hyperqueue": ["hyperqueue"],  # its Python API; neither PyPI, Debian nor conda-forge offers its `hq` command
    "pandas": ["pandas"],  # no peer, but what some tasks import
    "snakemake": ["snakemake", "snakemake-executor-plugin-htcondor"],
}
NAMES = (*_FROM_PYPI, "taskvine", "parallel")


class Unavailable(Exception):
    """A peer can't be installed on this machine."""


@cache
def roost() -> Venv:
    """A copy apart from the pool's, which someone else's test may be using."""
    venv = Venv(VENV.with_name("benchmark-venv"))
    venv.install_checkout()
    return venv


@cache
def peer(name: str) -> Path:
    """The folder of a peer's commands."""
    try:
        if name == "parallel":
            need_packages("parallel")
            return Path("/usr/bin")
        if name == "taskvine":
            _from_conda_forge(PEERS / name, "ndcctools")
        else:
            Venv(PEERS / name).require(_FROM_PYPI[name])
    except PoolError as error:
        raise Unavailable(str(error)) from None
    return PEERS / name / "bin"


def _from_conda_forge(prefix: Path, package: str) -> None:
    if (prefix / ".ready").exists():
        return
    if not shutil.which("micromamba"):
        raise Unavailable(f"{package} comes from conda-forge, and micromamba is not on PATH")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    call("micromamba", "create", "--yes", "--quiet", "--always-copy", "--prefix", prefix, *channel, package)
    (prefix / ".ready").touch()
