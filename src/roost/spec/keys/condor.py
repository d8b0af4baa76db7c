"""The `condor` key: what a user may add to a runner's submit file."""

import re
from typing import Any

from roost.spec.literals import shown, tagged
from roost.spec.source import Invalid, KeyPath

_UNIVERSES = ("vanilla", "container", "docker")
# Without underscores or case, since most commands can also be spelt as their attribute: RequestCpus.
_OWNED = {
    r"executable|cmd|arguments2?|args|shell": "Put the command in run.",
    r"requestcpus": "Use the step's cpus.",
    r"requestgpus": "Use the step's gpus.",
    r"requestmemory|retryrequestmemory.*": "Use the step's memory.",
    r"requestdisk": "Use the step's disk.",
    r"transfer(?!container).*|shouldtransferfiles|whentotransferoutput|preserverelativepaths|outputdestination"
    r"|initialdir|iwd|remoteinitialdir|input|in|stdin": "Use the step's inputs and outputs.",
    r"log|userlog|logxml|dagmanlog|output|out|stdout|error|err|stderr|stream(in|out|err).*": "See `roost logs`.",
    r"getenv|environment2?|env": "Use the step's env and pass_env.",
    r"maxretries|retryuntil|successexitcode|onexit(remove|hold).*": "Use the step's retries.",
    r"queue|maxmaterialize|maxidle|materializemaxidle": "Use sweep for the tasks, and max_runners for the jobs.",
    r"wantioproxy|dagmanjobid|jobuniverse|roost.*|hold|noopjob.*|leaveinqueue|checkpointexitcode": "Remove it.",
}
_KEYWORDS = ("if", "elif", "else", "endif", "include", "use", "warning")


def submit_commands(given: dict[str, Any], path: KeyPath) -> dict[str, str]:
    """Lower-case commands and +Attributes, each with one line of text."""
    entries: list[tuple[KeyPath, str, Any]] = []
    for key, value in given.items():
        if key.lower() == "my" and isinstance(value, dict):  # MY.Name without quotes is a table to TOML
            entries += [((*path, key, name), f"+{name}", inner) for name, inner in value.items()]
        else:
            entries.append(((*path, key), re.sub(r"(?i)^my\.", "+", key), value))
    commands: dict[str, str] = {}
    seen = set()
    for place, key, value in entries:
        try:
            if key.lower() in seen:
                raise ValueError("this is given twice, since HTCondor ignores case. Remove one.")
            seen.add(key.lower())
            name = _command(key)
            commands[name] = _text(name, value)
        except ValueError as error:
            raise Invalid(place, str(error)) from None
    return commands


def merged_commands(inherited: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    replaced = {name.lower() for name in own}
    return {name: text for name, text in inherited.items() if name.lower() not in replaced} | own


def _command(key: str) -> str:
    if not re.fullmatch(r"\+?[A-Za-z_][A-Za-z0-9_]*", key) or key.lower() in _KEYWORDS:
        raise ValueError('this is not a submit command. Write it like accounting_group or "+ProjectName".')
    bare = key.lower().lstrip("+").replace("_", "")
    for pattern, mend in _OWNED.items():
        if re.fullmatch(pattern, bare):
            raise ValueError(f"roost decides this for its runners. {mend}")
    if key.lower() == "+requirements":
        raise ValueError("this would replace roost's own requirements. Write requirements, without + or MY.")
    return key if key.startswith("+") else key.lower()


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"{shown(value)} is not text, a number, true or false. Write it as in a submit file.")
    text = tagged(value)[1:].strip(" \t")
    if text.splitlines() not in ([], [text]) or text.endswith("\\"):
        raise ValueError("a submit command can't hold a line break or end in a backslash. Keep it on one line.")
    if name == "universe" and (text := text.lower()) not in _UNIVERSES:
        raise ValueError(f'runners can\'t use this universe. Write one of {", ".join(_UNIVERSES)}; or on = "submit".')
    return text
