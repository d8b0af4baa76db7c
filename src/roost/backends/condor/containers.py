"""Runners that HTCondor itself starts in a container, for a step with `condor.container_image` or `docker_image`."""

import os
from collections.abc import Mapping
from pathlib import Path

from roost.backends.condor.tools import plain


def image_commands(condor: Mapping[str, str], folder: Path) -> dict[str, str]:
    """HTCondor would look for a relative path in the job's own folder, and it can't send an image that is a folder."""
    image = folder / condor.get("container_image", "")
    if "container_image" not in condor or not os.path.exists(image):
        return {}
    if os.path.isdir(image):
        return {"container_image": f"{plain(image)}/", "transfer_container": "false"}
    return {"container_image": f"{plain(image.parent)}/{image.name}"}


def container_needs(condor: Mapping[str, str]) -> str:
    """What HTCondor requires of a machine for this image, as a constraint. It is empty if there is no image."""
    image = condor.get("container_image")
    if image is None:
        return "HasDocker" if "docker_image" in condor else ""
    if image.startswith("docker://"):
        return "HasContainer && HasDockerURL"
    return "HasContainer && HasSIF" if image.endswith(".sif") else "HasContainer"
