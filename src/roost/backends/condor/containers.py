"""Runners that HTCondor itself starts in a container, for a step with `condor.container_image` or `docker_image`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from roost.backends.condor.paths import plain

_EVENT = re.compile(r"^\d{3} \((\d+)\.(\d+)\.(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_ERROR = re.compile(r"Error from (?:starter on )?(?:\S*@)?(\S+?):\s+(.*)")
_OF_CONTAINER = re.compile("singularity|apptainer|docker|container", re.IGNORECASE)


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


def failed_starts(events: str) -> Iterator[tuple[str, str, str]]:
    """Each job whose container didn't start, its host and the cause. The queue only shows such a job as idle again."""
    for cluster, process, text in _EVENT.findall(events):
        if (error := _ERROR.search(text)) and _OF_CONTAINER.search(error[2]):
            yield f"{int(cluster)}.{int(process)}", error[1].lower(), f"its container can't start: {error[2].strip()}"
