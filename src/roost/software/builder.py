"""The process that solves and builds, with py-rattler and uv. It reads a `Job`, and prints its answer or its trouble.

It is a process of its own so that Ctrl-C stops the libraries' threads, and a notebook's event loop is left alone.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import rattler
from rattler import exceptions
from uv import find_uv_bin

from roost.common.folders import remove
from roost.runner.host import processes
from roost.software.lock import CondaPackage, Locked, PipPackage
from roost.software.packing import BUILD_CORES, pack, pack_python
from roost.software.request import Request, SoftwareError, without_credentials
from roost.software.store import ARCHIVE, PYTHON, SIZE, Job, tell

_PREFIX_LENGTH = 250  # conda's packages have room for 255 bytes
_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_SELDOM_IMPORTED = r"/lib/python3[^/]*/(.*/)?(tests?|idlelib|turtledemo|lib2to3)/"
_NO_NETWORK = "Check the network and the address. Only locking and a first build need them."
_NETWORK_TROUBLE = re.compile("error sending request|failed to (fetch|download)|http status", re.IGNORECASE)


class _Progress(rattler.InstallerReporter):
    def __init__(self, total: int) -> None:
        self.failed = ""  # a package whose install script did
        self._total, self._done = total, 0
        self._scripted = ""

    def on_link_complete(self, index: int) -> None:
        self._done += 1
        tell(f"{self._done} of {self._total} conda packages are in place", passing=True)

    def on_post_link_start(self, package_name: str, script_path: str) -> int:
        tell(f"running the install script of {package_name}")
        self._scripted = package_name
        return 0

    def on_post_link_complete(self, index: int, success: bool) -> None:
        if not success:
            self.failed = self._scripted


class Builder:
    def __init__(self, job: Job) -> None:
        self._request = Request(*job.request)
        self._work = Path(job.work)
        self._cache = Path(job.cache)
        self._prefix = Path(os.fsdecode(os.fsencode(f"{job.work}/env").ljust(_PREFIX_LENGTH, b"_")))
        self._client = rattler.Client.authenticated_client()

    def solve(self) -> Locked:
        conda = asyncio.run(self._solve_conda())
        pip = self._solve_pip(conda) if self._request.pip else []
        return Locked(request=self._request.public(), machine=os.uname().machine, conda=conda, pip=pip)

    def build(self, locked: Locked) -> None:
        """Leaves the files of a `Built` in the work folder, and nothing else."""
        self._install_conda(locked["conda"])
        if locked["pip"]:
            tell(f"installing {len(locked['pip'])} pip packages")
            pins = [
                " --hash=".join([self._pin_with_credentials(package["pin"]), *package["hashes"]])
                for package in locked["pip"]
            ]
            self._uv_pip("install", "--no-deps", "--link-mode=copy", "-r", self._requirements(pins))
        for record in self._prefix.glob("conda-meta/*.json"):  # each has its package's URL
            record.write_text(without_credentials(record.read_text()))
        self._compile()
        tell("packing")
        size = pack(self._prefix, self._request.glibc, self._work / ARCHIVE)
        pack_python(self._prefix, self._work / PYTHON)
        (self._work / SIZE).write_text(str(size))
        for name in set(os.listdir(self._work)) - {ARCHIVE, PYTHON, SIZE}:
            remove(f"{self._work}/{name}")

    def _compile(self) -> None:
        """Or every host would compile what it imports. A file that can't be compiled is left as it is."""
        tell("compiling Python files")
        command = [f"{self._prefix}/bin/python", "-I", "-W", "ignore", "-m", "compileall", "-qq", f"-j{BUILD_CORES}"]
        subprocess.run([*command, "-x", _SELDOM_IMPORTED, f"{self._prefix}/lib"], check=False)

    async def _solve_conda(self) -> list[CondaPackage]:
        request = self._request
        host = {"__unix": "0", "__linux": "3.10", "__glibc": request.glibc, "__cuda": request.cuda}
        # Calls and runners need a Python, archives need libzstd, and wheels expect the host to have libstdc++.
        specs = [*request.conda, "python", "zstd", *(["libstdcxx"] if request.pip else [])]
        named = [spec.partition("::")[0] for spec in request.conda if "::" in spec]
        channels = {name: rattler.Channel(os.path.expandvars(name)) for name in (*request.channels, *named)}
        try:
            records = await rattler.solve(
                list(channels.values()),
                [rattler.MatchSpec(os.path.expandvars(spec)) for spec in specs],
                rattler.Gateway(self._cache / "channels", client=self._client),
                [rattler.Subdir(_SUBDIRS[os.uname().machine]), rattler.Subdir("noarch")],
                virtual_packages=[
                    rattler.GenericVirtualPackage(
                        rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                    )
                    for name, version in host.items()
                    if version
                ],
            )
        except exceptions.InvalidMatchSpecError as error:
            raise SoftwareError(f'a conda package is misspelt: {error}. Write it like "numpy>=2".') from None
        except exceptions.GatewayError as error:
            raise SoftwareError(f"a channel can't be read: {error}\n{_NO_NETWORK}") from None
        except exceptions.SolverError as error:
            raise SoftwareError(
                f"no set of conda packages fits.\n{str(error).strip()}\n{self._mend(str(error))}"
            ) from None
        names = {_place(channel.base_url): without_credentials(name) for name, channel in channels.items()}
        records.sort(key=lambda record: record.name.normalized)
        packages = {record.name.normalized: _package_of(record, names) for record in records}
        return [packages[record.name.normalized] for record in rattler.PackageRecord.sort_topologically(list(records))]

    def _mend(self, problem: str) -> str:
        if "__cuda" in problem:
            return 'Give the CUDA version of the hosts\' drivers, like software.cuda = "12.4".'
        if "__glibc" in problem or "manylinux" in problem:
            newer = 'If every host has a newer one, say so, like software.glibc = "2.28".'
            return f"This is for hosts with glibc {self._request.glibc}. {newer}"
        if "no usable wheels" in problem:
            return 'Take it from conda, or add "--no-binary=NAME" to pip to build it here.'
        return "Correct the names, or loosen the versions."

    def _install_conda(self, packages: list[CondaPackage]) -> None:
        progress = _Progress(len(packages))  # type: ignore[abstract]
        installing = rattler.install(
            list(map(self._record_of, packages)),
            self._prefix,
            self._cache / "packages",
            execute_link_scripts=True,
            client=self._client,
            reporter=progress,
        )
        try:
            asyncio.run(installing)
        except exceptions.InstallerError as error:
            mend = f"\n{_NO_NETWORK}" if _NETWORK_TROUBLE.search(str(error)) else ""
            raise SoftwareError(f"its conda packages can't be installed: {error}{mend}") from None
        if progress.failed:
            raise SoftwareError(f"the install script of {progress.failed} failed.")

    def _record_of(self, package: CondaPackage) -> rattler.RepoDataRecord:
        channel = rattler.Channel(self._request.with_credentials(package["channel"])).base_url.rstrip("/")
        record = rattler.PackageRecord(
            package["name"],
            package["version"],
            rattler.BuildString(package["build"]),
            0,
            package["subdir"],
            noarch=package["noarch"],  # type: ignore[arg-type]
            sha256=bytes.fromhex(package["sha256"]),
            python_site_packages_path=package["site_packages"],
        )
        return rattler.RepoDataRecord(
            record, package["file"], f"{channel}/{package['subdir']}/{package['file']}", channel
        )

    def _solve_pip(self, conda: list[CondaPackage]) -> list[PipPackage]:
        """In a trial install, so that pip adds only what conda's packages lack."""
        self._install_conda(conda)
        tell("choosing pip packages")
        before = self._uv_pip("freeze", targeted=False).splitlines()
        (constraints := self._work / "constraints.txt").write_text("\n".join(self._request.constraints))
        wanted = [line for line in self._request.pip if not line.startswith("-")]
        self._uv_pip("install", "-r", self._requirements(wanted), "-c", str(constraints))
        added = [pin for pin in self._uv_pip("freeze", targeted=False).splitlines() if pin not in before]
        pins = self._requirements(list(map(self._pin_with_credentials, added)))
        hashed = self._uv_pip("compile", pins, "--no-deps", "--generate-hashes", "--no-header", "--no-annotate")
        lines = [
            re.split(r"\s+--hash=", line.strip()) for line in hashed.replace("\\\n", " ").splitlines() if line.strip()
        ]
        return [PipPackage(pin=self._request.as_written(pin), hashes=hashes) for pin, *hashes in lines]

    def _pin_with_credentials(self, pin: str) -> str:
        name, at, url = pin.partition(" @ ")
        return name + at + self._request.with_credentials(url) if url else pin

    def _requirements(self, lines: list[str]) -> str:
        """A file of these, and of the request's options. What is compiled here might not run on the hosts."""
        options = [line for line in self._request.pip if line.startswith("-")]
        (self._work / "requirements.txt").write_text("\n".join(["--only-binary=:all:", *options, *lines]))
        return f"{self._work}/requirements.txt"

    def _uv_pip(self, *words: str, targeted: bool = True) -> str:
        platform = f"{os.uname().machine}-manylinux_{self._request.glibc.replace('.', '_')}"
        command = [find_uv_bin(), "pip", *words, f"--python={self._prefix}/bin/python", "--color=never"]
        command += [f"--python-platform={platform}"] if targeted else []
        done = subprocess.run(command, cwd=self._work, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            problem = re.sub(r"(?m)^(Using Python|warning: Requirements file) .*\n", "", done.stderr).strip()
            flowed = " ".join(problem.split())
            if "No solution found" in flowed:
                raise SoftwareError(f"no set of pip packages fits.\n{problem}\n{self._mend(flowed)}")
            mend = f"\n{_NO_NETWORK}" if _NETWORK_TROUBLE.search(flowed) else ""
            raise SoftwareError(f"its pip packages can't be installed.\n{problem}{mend}")
        return done.stdout


def _place(url: str) -> str:
    return without_credentials(url).rstrip("/")


def _package_of(record: rattler.RepoDataRecord, channels: dict[str, str]) -> CondaPackage:
    if not record.sha256:
        raise SoftwareError(f"its channel gives no SHA-256 for {record.file_name}, so a lock can't pin it.")
    channel = _place(record.channel or "")
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        channel=channels.get(channel, channel),
        subdir=record.subdir,
        file=record.file_name,
        sha256=record.sha256.hex(),
        noarch="python" if record.noarch.python else "generic" if record.noarch.generic else None,
        site_packages=record.python_site_packages_path,
    )


def main() -> None:
    processes.adopt_orphans(die_with_parent=True)
    job = Job(*json.load(sys.stdin))
    os.environ["TMPDIR"] = job.work
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for whatever a package's script prints
    try:
        builder = Builder(job)
        if job.locked:
            builder.build(job.locked)
        json.dump(job.locked or builder.solve(), answer)
    except Exception as error:  # py-rattler's errors have no class in common
        json.dump(without_credentials(str(error)), answer)
    answer.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
