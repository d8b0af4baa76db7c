"""The event log of a run's runners. It says when to ask the queue, and two things that the queue can't."""

import re
from contextlib import suppress
from pathlib import Path

_END = b"...\n"
_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_ERROR = re.compile(r"Error from (?:starter on )?(?:\S*@)?(\S+?):\s+(.*)")
_OF_CONTAINER = re.compile("singularity|apptainer|docker|container", re.IGNORECASE)
_ROUTINE = ("000", "006", "040")  # submitted, size updated, files transferred
STARTED, _REMOVED = "001", "009"


class EventLog:
    def __init__(self, path: Path) -> None:
        self.removals: dict[str, str] = {}  # by job, the reason. Such a job soon leaves the queue
        self.failed_starts: dict[str, tuple[str, str]] = {}  # by job, the host and the cause. It shows as idle again
        self._path = path
        self._position = 0
        self._codes: set[str] = set()

    def new_codes(self) -> set[str]:
        """Of the events since the last call that may have changed a job's state."""
        self.catch_up()
        codes, self._codes = self._codes, set()
        return codes.difference(_ROUTINE)

    def catch_up(self) -> None:
        """An event is read only once it is whole."""
        with suppress(FileNotFoundError):
            if self._path.stat().st_size <= self._position:
                return
            with self._path.open("rb") as file:
                file.seek(self._position)
                whole, end, _ = file.read().rpartition(_END)
            self._position += len(whole + end)
            for code, cluster, process, text in _EVENT.findall((whole + end).decode(errors="replace")):
                self._note(code, f"{int(cluster)}.{int(process)}", text)

    def _note(self, code: str, job: str, text: str) -> None:
        self._codes.add(code)
        if code == _REMOVED:
            self.removals[job] = text.split("\n")[1].strip()
        if (error := _ERROR.search(text)) and _OF_CONTAINER.search(error[2]):
            self.failed_starts[job] = (error[1].lower(), f"its container can't start: {error[2].strip()}")
