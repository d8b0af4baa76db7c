"""What a runner does for a step's `software` and `container`, before its `setup`."""

from __future__ import annotations

import glob
import os
import re
import time
from contextlib import suppress
from functools import partial

from roost.common.manifest import entries_from
from roost.protocol.config import Shipped, StepConfig
from roost.runner.host.bash import quote
from roost.runner.host.workspace import SOFTWARE, Workspace, user_folder
from roost.runner.ipc.commands import Install
from roost.runner.software import installs
from roost.runner.software.archive import unpack
from roost.runner.work.scratch import AlteredBlob, Scratch, read_blob

IMAGE = "image"  # the name of an image's file or folder in its manifest
_POLL = 0.02  # seconds

_used: dict[str, int] = {}  # held until the runner ends, as its workers keep libraries from step to step


def activation(prefix: str) -> str:
    """Lines for bash that do what `conda activate` does, and keep the user's own Python packages out."""
    return (
        f"export CONDA_PREFIX={quote(prefix)} PYTHONNOUSERSITE=1; export PATH=$CONDA_PREFIX/bin:$PATH\n"
        'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do\n'
        '    if [ -f "$script" ]; then source "$script" >&2 || true; fi\n'
        "done; unset script\n"
    )


def plan_install(shipped: Shipped, is_image: bool, config: StepConfig, workspace: Workspace, blobs: str) -> Install:
    """Without a `cache_dir` each runner has a copy in its sandbox or `scratch_dir`, and they share the files."""
    parent, name = os.path.dirname(workspace.folder), f"{SOFTWARE}/{shipped['digest']}"
    if config["cache_dir"]:
        path, others = f"{user_folder(config['cache_dir'], SOFTWARE)}/{shipped['digest']}", ""
    elif config["scratch_dir"]:
        path, others = f"{workspace.folder}/{name}", f"{glob.escape(parent)}/*/{name}"
    else:
        path, others = f"{parent}/{name}", re.sub(r"/dir_\d+/", "/dir_*/", f"{glob.escape(parent)}/{name}")
    if path not in _used:
        _used[path] = installs.use(path)
    limit = config["cache_size"] if config["cache_dir"] else None
    return Install(path, is_image, blobs, shipped["files"], "", others, limit)


def run_install(command: Install) -> None:
    """In a process of its own. It ends only when all the step's inputs have come, as what follows needs them."""
    fill = _place_image if command.is_image else _unpack_environment
    try:
        installs.install(command.path, partial(fill, command), command.others)
    except OSError as error:
        what = "container image" if command.is_image else "software"
        raise OSError(
            f"its {what} can't be put in {os.path.dirname(command.path)}: {error.strerror or error}"
        ) from None
    if command.limit is not None:
        installs.evict(os.path.dirname(command.path), command.limit)
    while not _is_fetched(command):
        time.sleep(_POLL)


def _is_fetched(command: Install) -> bool:
    return not command.fetched or os.path.exists(command.fetched)


def _place_image(command: Install, path: str, is_shared: bool) -> None:
    Scratch(path, command.blobs, [] if is_shared else entries_from(command.files)).prepare()


def _unpack_environment(command: Install, path: str, is_shared: bool) -> None:
    pieces = entries_from(command.files)[0].pieces
    contents = (_await_blob(command, blob)[offset : offset + length] for blob, offset, length in pieces)
    unpack(contents, path, skip_shareable=is_shared)


def _await_blob(command: Install, name: str) -> bytes:
    while not _is_fetched(command):
        with suppress(FileNotFoundError, AlteredBlob):  # the runner replaces one that it finds altered in its cache
            return read_blob(command.blobs, name)
        time.sleep(_POLL)
    return read_blob(command.blobs, name)
