"""The user's roost/config.toml: defaults for every experiment, which say how a site is used and change no result."""

import os
from pathlib import Path
from typing import Any

from roost.errors import RoostError
from roost.spec import document
from roost.spec.document import read_text
from roost.spec.keys.schema import STEP_KEYS
from roost.spec.limits import MAX_FILE_BYTES
from roost.spec.shapes import table
from roost.spec.snapshot import Snapshot
from roost.spec.source import Invalid, Source

_FOLDERS = ("scratch_dir", "cache_dir")
_KEYS = ("condor", "max_runners", "tasks_per_runner", "host_wait", "keep_scratch", "cache_size", *_FOLDERS)
_CHANGES_RESULTS = "this could change a result. Move it into the experiment file."


def config_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "roost/config.toml")


def user_defaults(snapshot: Snapshot) -> dict[str, Any]:
    """The checked keys of its [defaults], as they were when the run started."""
    path = config_path()
    text = snapshot.remember("user config", lambda: _read(path))
    if not text:
        return {}
    source = Source(document.parse(text, str(path)), str(path), path, text)
    try:
        return _checked(source.data)
    except Invalid as error:
        raise source.error(error.path, error.problem) from None


def under(defaults: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    """An experiment's own defaults, with the user's beneath them."""
    if "condor" not in user:
        return user | defaults
    from roost.spec.keys.condor import merged_commands

    return user | defaults | {"condor": merged_commands(user["condor"], defaults.get("condor", {}))}


def _read(path: Path) -> str:
    if not os.path.lexists(path):
        return ""
    try:
        return read_text(path, str(path), MAX_FILE_BYTES)
    except OSError as error:
        raise RoostError(f"{path}: {error.strerror}. Mend it or remove it.") from None


def _checked(data: dict[str, Any]) -> dict[str, Any]:
    allowed = {key: shape for key, shape in STEP_KEYS.items() if key in _KEYS}
    keys = table(allowed, "[defaults]", misplaced=lambda key: _CHANGES_RESULTS if key in STEP_KEYS else None)
    file = table(
        {"defaults": keys}, "[defaults]", misplaced=lambda key: "move it under [defaults]." if key in allowed else None
    )
    defaults: dict[str, Any] = file.read(document.plain(data), ()).get("defaults", {})
    for name in defaults.get("condor", {}):
        if name.lower().endswith("image"):
            raise Invalid(("defaults", "condor", name), _CHANGES_RESULTS)
    for key in _FOLDERS:
        if not defaults.get(key, "/").startswith(("/", "~", "$")):
            raise Invalid(("defaults", key), "this would be another folder for each experiment. Give a full path.")
    return defaults
