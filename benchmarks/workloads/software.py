"""The user's own software: an environment that every host needs, and tasks in a container."""

import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from benchmarks import install
from benchmarks.contenders import dagman, roost
from benchmarks.contest import ROOST, Contest, Sizes, at_most, speedup
from benchmarks.places import ON_NETWORK, Here, Place, Sample, pool_of
from benchmarks.sweep import Sweep
from benchmarks.workloads import STANDARD_SITE
from testpool import apptainer
from testpool.layout import CHECKOUT
from testpool.system import call
from testpool.venv import Venv

_KEPT = install.PEERS / "environments"  # both contenders' are built beforehand, and no clock counts that
_PACKAGES = ("python=3.12", "numpy", "scipy", "pandas")
_CONDA_UNPACK = "mkdir env && tar -xzf env.tar.gz -C env && export PATH=$PWD/env/bin:$PATH && conda-unpack"


def contests(size: Sizes) -> Iterator[Contest]:
    hosts, packages = (2, _PACKAGES[:1]) if size.quick else (8, _PACKAGES)
    site = STANDARD_SITE | {"hosts": hosts, "cpus": 1, "rate": "200mbit"}
    contenders = {ROOST: partial(_software, packages), "conda-pack": partial(_conda_pack, packages)}
    title = f"{', '.join(packages)} to {hosts} hosts"
    yield Contest("software.peers", title, contenders, [speedup(3, "conda-pack")], site=site)

    warm = {ROOST: partial(_second_run, packages)}
    yield Contest("software.warm", f"{title} again, with a warm cache_dir", warm, [at_most(1, ON_NETWORK)], site=site)

    sweep = Sweep(size(10_000, 200))
    contenders = {ROOST: partial(in_container, sweep), "no-container": partial(roost.shell, sweep)}
    title = f"{sweep.count:,} x /bin/echo in an Apptainer image"
    yield Contest("software.container", title, contenders, [speedup(0.5, "no-container")], sweep.count)


def _sweep(packages: tuple[str, ...], place: Place) -> Sweep:
    imports = "".join(f"import {name}; " for name in packages[1:])
    return Sweep(
        len(pool_of(place).hosts), [f"python -c '{imports}import sys; print(sys.version_info[1])'"], lambda _: 12
    )


def _software(packages: tuple[str, ...], place: Place, folder: str = "first", **keys: str) -> Sample:
    sweep = _sweep(packages, place)
    _provide(packages, place)
    step = roost.step(each_host=True, run=sweep.stages, columns=["value"], software={"conda": packages}, **keys)
    sample = roost.run(place, step, "--dir", folder)
    sweep.check(row["value"] for row in roost.rows(place, folder=folder))
    return sample


def _provide(packages: tuple[str, ...], place: Place) -> None:
    built = _built_by_roost(packages)
    shutil.copy(built / "bench.lock", place.folder)
    place.env["XDG_CACHE_HOME"] = str(built)


def calls_in_software(count: int, place: Place) -> Sample:
    _provide(_PACKAGES, place)
    place.write("model.py", "import numpy\ndef negate(i):\n    return numpy.negative(i)\n")
    sample = roost.run(place, roost.step(count=count, run={"call": "model.py:negate"}, software={"conda": _PACKAGES}))
    roost.check_rows(Sweep(count, answer=lambda i: -i), roost.rows(place))
    return sample


def _second_run(packages: tuple[str, ...], place: Place) -> Sample:
    _software(packages, place, cache_dir="/scratch")
    return _software(packages, place, "second", cache_dir="/scratch")


def _conda_pack(packages: tuple[str, ...], place: Place) -> Sample:
    sweep = _sweep(packages, place)
    shutil.copy(_built_by_conda_pack(packages), place.folder / "env.tar.gz")
    return dagman.bunches(
        Sweep(sweep.count, [_CONDA_UNPACK, *sweep.stages], sweep.answer, inputs=["env.tar.gz"]), place
    )


@cache
def _built_by_roost(packages: tuple[str, ...]) -> Path:
    """The pool has no network, so it is built here."""
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    venv, folder = Venv(install.PEERS / "roost-software"), _KEPT / f"roost-{len(packages)}"
    venv.install_checkout(extras["software"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / roost.FILE).write_text(roost.step(run="true", software={"conda": packages}))
    call("env", f"XDG_CACHE_HOME={folder}", venv.bin / "roost", "lock", folder / roost.FILE)
    call("chmod", "-R", "a+rX", folder)
    return folder


@cache
def _built_by_conda_pack(packages: tuple[str, ...]) -> Path:
    archive = _KEPT / f"conda-pack-{len(packages)}.tar.gz"
    if not archive.exists():
        _KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_KEPT) as work:
            call("micromamba", "create", "-qy", "--always-copy", "-p", f"{work}/env", "-c", "conda-forge", *packages)
            call(install.peer("conda-pack") / "conda-pack", "-q", "-p", f"{work}/env", "-o", f"{work}/env.tar.gz")
            Path(work, "env.tar.gz").rename(archive)
        archive.chmod(0o644)
    return archive


def in_container(sweep: Sweep, place: Place) -> Sample:
    apptainer.make_image(place.folder / "image.sif", ["bash", "echo"])
    if isinstance(place, Here):
        place.env["PATH"] += f":{apptainer.PROGRAM.parent}"
    return roost.shell(sweep, place, container="image.sif")
