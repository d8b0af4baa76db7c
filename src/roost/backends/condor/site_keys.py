"""The submit commands that say whose a job is, which DAGMan's job and the steward's need as much as the runners do."""

import re

from roost.plan.run import Run
from roost.spec.keys.condor import merged_commands
from roost.spec.keys.user_config import user_defaults

_IDENTITY = re.compile(r"accounting_group(_user)?|(use_)?x509userproxy|\+.*", re.IGNORECASE)
# These attributes describe a task's job. A site's policy could end a steward for them.
_OF_RUNNERS = re.compile(r"\+.*(time|duration|flavou?r|periodic|image|request|require|concurrency|rank)", re.IGNORECASE)


def site_keys(run: Run) -> list[str]:
    """As lines of a submit file. Where steps differ, the first one's value counts."""
    commands = dict(user_defaults(run.spec.snapshot).get("condor", {}))
    for _, step in reversed(list(run.all_steps())):
        commands = merged_commands(commands, dict(step.condor))
    return [
        f"{name} = {value}"
        for name, value in commands.items()
        if _IDENTITY.fullmatch(name) and not _OF_RUNNERS.match(name)
    ]


def appending(lines: list[str]) -> list[str]:
    """As options of condor_submit_dag."""
    return [word for line in lines for word in ("-append", line)]
