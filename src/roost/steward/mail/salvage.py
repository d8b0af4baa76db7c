"""Recording the successes and checkpoints that runners sent after their steward had stopped listening."""

from collections.abc import Mapping
from contextlib import ExitStack, closing

from roost.common.folders import remove
from roost.protocol.envelope import Damaged
from roost.protocol.rows import has_failed
from roost.spec.names import label_problem
from roost.steward.mail.intake import Intake
from roost.steward.mail.mailboxes import Mailboxes
from roost.steward.mail.validate import read_report
from roost.store.journal import Journal
from roost.store.layout import Layout


def salvage(layout: Layout, open_journals: Mapping[str, Journal] = {}) -> None:
    """This also deletes the mailboxes. Only the holder of the steward's lock may call it."""
    mailboxes, journals = Mailboxes(layout), dict(open_journals)
    for message in layout.jobs.glob("w*/up/w*"):  # of waves that came home as the run was stopped
        message.rename(layout.mail / "up" / message.name)
    with ExitStack() as cleanup:
        while not mailboxes.is_empty():
            for runner, data in mailboxes.unread():
                try:
                    report, bodies = read_report(data)
                except Damaged:
                    continue
                for part, body in zip(report.steps, bodies, strict=True):
                    step = layout.find(part.step)[1]
                    is_step_name = not any(map(label_problem, part.step.split("/")))  # it is used as a path
                    if not ((part.rows or part.pieces) and is_step_name and step.journal.exists()):
                        continue
                    if part.step not in journals:
                        journals[part.step] = cleanup.enter_context(closing(Journal(step.journal)))
                    journal = journals[part.step]
                    rows = Intake(step, journal, None).rows_of(runner, part, body)
                    if rows := [row for row in rows if not has_failed(row)]:
                        journal.commit(
                            {"is": "results", "runner": runner, "host": report.host, "skew": 0, "rows": rows}
                        )
            mailboxes.discard_read()
    remove(str(layout.mail))
