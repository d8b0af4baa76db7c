"""A step's results and output files, waiting to be sent."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from roost.common.manifest import FILE, LARGE_FILE, digest_of_blocks, entries_from, read_blocks
from roost.protocol.reports import Made, OutputPiece, Saved, StepReport
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, Result, Row

if TYPE_CHECKING:
    from roost.runner.checkpoints import CheckpointCarrier

BODY_LIMIT = 2 << 20
_PIECE_OVERHEAD, _ROW_OVERHEAD = 100, 50  # about what each adds to a report's header


class Outbox:
    """The supervisor adds to it, and the mail thread takes from it."""

    def __init__(
        self, step: str, folder: str, describe: Callable[[StepReport], StepReport], dispose: Callable[[], None]
    ) -> None:
        """`describe` fills in how the step is doing. `dispose` is called once its files are no longer needed."""
        self.step = step
        self.results: deque[Result] = deque()
        self.made: deque[Made] = deque()
        self.fault: str | None = None  # to report after its last result
        self.checkpoints: CheckpointCarrier | None = None
        self.dispose = dispose
        self.folder = folder
        self._describe = describe
        self._upload: Iterator[tuple[OutputPiece, bytes]] | None = None  # of the first result's files

    def unsent(self) -> list[int]:
        return [row[ATTEMPT] for row, _ in self.results.copy()]

    def take(self, report: StepReport, room: int) -> tuple[StepReport, bytes, int]:
        """Add about `room` bytes of results to a report. Returns it, its part of the body, and the bytes used."""
        fault = self.fault  # read first: no result is added after it is set
        rows: list[Row] = []
        logs: list[bytes] = []
        pieces: list[OutputPiece] = []
        contents: list[bytes] = []
        size = 0
        while self.results and size < room:
            row, log = self.results[0]
            extra = row[EXTRA]
            if extra and "parcel" in extra:
                self._upload = self._upload or self._pieces(row[ATTEMPT], extra["parcel"])
                if upload := next(self._upload, None):
                    piece, content = upload
                    pieces.append(piece)
                    contents.append(content)
                    size += len(content) + _PIECE_OVERHEAD
                    continue
                self._upload = None
            self.results.popleft()
            rows.append(row)
            logs.append(log)
            size += len(log) + len(row[COLUMNS]) + _ROW_OVERHEAD
        saved: list[Saved] = []
        while self.checkpoints and size < room and (part := self.checkpoints.next_part()):
            pieces.append(part.piece)
            contents.append(part.data)
            size += len(part.data) + _PIECE_OVERHEAD
            if part.saved:
                saved.append(part.saved)
        report = self._describe(report._replace(saved=saved))._replace(
            rows=rows, pieces=pieces, fault=None if self.results else fault
        )
        if self.made:
            sent = {row[ATTEMPT] for row in rows}
            made = [self.made.popleft() for _ in range(len(self.made))]
            report = report._replace(made=[each for each in made if each.attempt not in sent])
        return report, b"".join(contents + logs), size

    def _pieces(self, attempt: int, manifest: list[Any]) -> Iterator[tuple[OutputPiece, bytes]]:
        """It fills in the digests that the worker has left out."""
        for number, entry in enumerate(entries_from(manifest)):
            path = f"{self.folder}/{attempt}.{number}"
            if entry.kind != FILE or (entry.size >= LARGE_FILE and not os.path.exists(path)):  # it has been staged
                continue
            digests = []
            for block in read_blocks(path, entry.size, hashes=not entry.digest):
                digests.append(block.digest)
                yield OutputPiece(attempt, number, block.start, len(block.data)), block.data
            os.unlink(path)
            if not entry.digest:
                manifest[number] = entry._replace(digest=digest_of_blocks(digests, entry.size))
