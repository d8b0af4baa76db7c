"""The limit for Python calls: a chunked process pool that records nothing."""

import json
import multiprocessing
import operator
import time
from pathlib import Path
from typing import Any


def main(task: dict[str, Any]) -> None:
    with multiprocessing.Pool(task["cores"]) as pool:
        answers = pool.map(operator.neg, range(1, task["count"] + 1))
        Path("answers.json").write_text(json.dumps({"finished": time.monotonic(), "answers": answers}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
