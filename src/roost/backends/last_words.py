"""What a runner wrote to standard error as it went."""

import re
from pathlib import Path

from roost.scheduler.model import JobNews, JobState


def last_words(job: str, errors: Path) -> JobNews:
    """For a job that has gone. A line that names the host means that no runner can work there."""
    text = errors.read_text(errors="replace")[-2000:].strip() if errors.exists() else ""
    if fault := re.search(r"^roost: (\S+): (.*)", text, re.MULTILINE | re.DOTALL):
        return JobNews(job, JobState.GONE, fault[1].lower(), fault[2], fault=True)
    return JobNews(job, JobState.GONE, cause=text)
