"""conda-forge's Apptainer, where every host and user can run it, and small images to run in it."""

import re
import shutil
from pathlib import Path

from testpool.system import call, exclusive, say

PREFIX = Path("/opt/apptainer")
PROGRAM = PREFIX / "bin/apptainer"

CONDOR_CONFIG = f"""
SINGULARITY = {PROGRAM}
STARTER_JOB_ENVIRONMENT = "PATH=/usr/local/bin:/usr/bin:/bin:{PREFIX}/bin"
# Debian's HTCondor lacks the image with which a host finds out that it can run .sif files.
HasSIF = true
STARTD_ATTRS = $(STARTD_ATTRS) HasSIF
"""


def install() -> None:
    with exclusive(PREFIX.with_suffix(".lock"), "Apptainer's installation"):
        if not PROGRAM.exists():
            say(f"installing Apptainer in {PREFIX}")
            call("micromamba", "create", "-q", "-y", "-p", PREFIX, "-c", "conda-forge", "apptainer")
        settings = PREFIX / "etc/apptainer/apptainer.conf"
        helpers = f"binary path = {PREFIX}/bin:/usr/bin:/bin:/usr/sbin:/sbin\n"  # HTCondor gives it no PATH
        if helpers not in settings.read_text():
            settings.write_text(settings.read_text() + helpers)


def make_image(image: Path, programs: list[str], python: bool = False, environment: str = "") -> Path:
    """A folder, or a file if its name ends in .sif, with these programs of this machine's and nothing else.

    A task finds the image's name in /etc/image.
    """
    install()
    root = image.with_name(f"{image.name}.root")
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "etc", "tmp", "var/tmp", "dev", "proc", "sys", "srv"):
        (root / folder).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"/usr/{name}" if name == "bin" else f"usr/{name}")
    files = [Path("/usr/bin", name) for name in programs]
    if python:
        files.append(Path("/usr/bin/python3"))
        library = Path("/usr/lib", files[-1].resolve().name)
        unneeded = shutil.ignore_patterns(
            "test", "config-*", "sitecustomize.py", "__pycache__", "pydoc_data", "ensurepip"
        )
        shutil.copytree(library, root / library.relative_to("/"), ignore=unneeded)
        files += library.glob("lib-dynload/*.so")
    for file in {*files, *map(Path, re.findall(r"(/\S+) \(0x", call("ldd", *files)))}:
        (root / file.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))
    for name, text in {"passwd": "", "group": "", "image": f"{image.name}\n"}.items():
        (root / "etc" / name).write_text(text)
    if environment:
        (root / ".singularity.d/env").mkdir(parents=True)
        (root / ".singularity.d/env/90-environment.sh").write_text(environment)
    form = "--mksquashfs-args=-comp lz4" if image.suffix == ".sif" else "--sandbox"
    call(PROGRAM, "--quiet", "build", form, image, root)
    shutil.rmtree(root)
    return image


def old_host_image() -> Path:
    """A folder with glibc 2.17, bash, coreutils, tar and gzip, and no Python. Every host sees it."""
    image, tools = PREFIX.with_name("old-host-image"), PREFIX.with_name("old-host-tools")
    install()
    with exclusive(image.with_suffix(".lock"), "the old host's image"):
        if not (image / "etc/image").exists():
            packages = ["sysroot_linux-64=2.17", "bash", "coreutils", "tar", "gzip"]
            call(
                "env",
                "CONDA_OVERRIDE_GLIBC=2.17",
                "micromamba",
                "create",
                "-qy",
                "-p",
                tools,
                "-c",
                "conda-forge",
                *packages,
            )
            root = tools.with_name("old-host-root")
            shutil.rmtree(root, ignore_errors=True)
            shutil.copytree(tools / "bin", root / "bin", symlinks=True)
            for source, target in ((tools / "lib", "lib"), (tools / "x86_64-conda-linux-gnu/sysroot/lib64", "lib64")):
                (root / target).mkdir()
                call("cp", "-P", *source.glob("*.so*"), root / target)
            for folder in ("etc", "tmp", "var/tmp", "srv"):
                (root / folder).mkdir(parents=True)
            (root / "bin/sh").symlink_to("bash")
            call(PROGRAM, "--quiet", "build", "--force", "--sandbox", image, root)
            (image / "etc/image").write_text("old\n")
            call("chmod", "-R", "a+rX", image)
            for folder in (root, tools):
                shutil.rmtree(folder)
    return image
