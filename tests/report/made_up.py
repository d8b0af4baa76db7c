"""Results folders as a pool would leave them, and a way to look into a page."""

import math
import random
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

from roost.common.values import point_of, record_of, value_of
from roost.files import write_json
from roost.steward.progress import Progress
from roost.store.journal import Journal
from roost.store.layout import Layout

START = 1_700_000_000
MARKUP = "</title></text></svg></pre><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


def task(point, columns=None, host="ep1", at=0.0, seconds=1.0, memory=0, **extra):
    point, columns = ({name: value_of(each) for name, each in values.items()} for values in (point, columns or {}))
    row = [(START + at) * 1e3, seconds * 1e6, memory >> 10, record_of(columns), 0, 0, extra or None, 0]
    return point_of(point), host, row


def error(message, code=1):
    return {"kind": "exit", "message": message, "exit_code": code, "stage": ""}


class MadeUp:
    def __init__(self, folder):
        self.layout = Layout(folder / "exp.results")
        self.layout.create()
        self.outlines = []

    def step(self, name, tasks, after=(), logs="", **facts):
        layout = self.layout.step(name)
        layout.state.mkdir(parents=True)
        layout.logs.write_text(logs)
        journal = Journal(layout.journal)
        points = [point for point, _, _ in tasks]
        names = [field.partition("=")[0] for field in points[0].split("\0") if field] if points else []
        plan = {"points": points, "signatures": "s", "names": names, "labels": names, "round_starts": [0]}
        journal.commit({"is": "plan", "epoch": 1, "digest": "d", "definition": {}, **plan})
        for host in {host for _, host, _ in tasks}:
            own = [place for place, each in enumerate(tasks) if each[1] == host]
            journal.commit({"is": "assign", "plan": [1, len(tasks)], "runner": host, "first": 1, "tasks": own})
            rows = [[attempt, *tasks[place][2]] for attempt, place in enumerate(own, 1)]
            journal.commit({"is": "results", "runner": host, "host": host, "skew": 0, "rows": rows})
        journal.close()
        state = "failed" if journal.ledger.failed else "done"
        Progress(layout, "run", "session").count(journal.ledger, 0, **{"state": state, **facts})
        self.outlines.append({"name": name, "kind": "tasks", "after": list(after), "selected": True})
        run = {"format": 1, "id": "run", "on_pool": False, "started": START, "overrides": {}}
        write_json(self.layout.run, {**run, "steps": self.outlines})

    def sweep(self, count, hosts=12):
        """A third was run three days earlier. One task fails, and one is slow and has a score far from the rest."""
        noise, free, tasks = random.Random(1), [0.0] * (4 * hosts), []
        for i in range(count):
            if i == count // 3:
                free = [3 * 86400 + 20.0 * slot for slot in range(len(free))]
            slot, mode, rate = free.index(min(free)), ("fast", "exact", "hybrid")[i % 3], 10.0 ** -(i % 5 + 1)
            seconds = 900 if i == 77 else noise.lognormvariate(0.5, 0.5)
            score = 25.0 if i == 77 else math.sin(9 * i / count) * 3 + i % 3 + noise.gauss(0, 1)
            extra = {"error": error("exit code 3", 3)} if i == count // 2 else {"outputs": [["out", 1024]]}
            columns = {"score": score, "loss": rate * noise.lognormvariate(0, 1)}
            where = (f"ep{slot // 4}.example.org", free[slot], seconds, int(noise.gauss(500, 40)) << 20)
            tasks.append(task({"seed": i, "mode": mode, "rate": rate}, columns, *where, scratch_bytes=10240, **extra))
            free[slot] += seconds
        self.step("simulate", tasks, traffic={"from_submit": 1 << 20, "from_peers": 11 << 20})


class Page(HTMLParser):
    """A tree of the markup. A cell that is left open holds those after it, until its table ends."""

    def __init__(self, html):
        super().__init__()
        self.html, self.open = html, [Element("page")]
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        element = SubElement(self.open[-1], tag, {name: value or "" for name, value in attributes})
        if tag not in ("meta", "br", "img"):
            self.open.append(element)

    def handle_endtag(self, tag):
        while self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        SubElement(self.open[-1], "#text").text = data

    def all(self, selector, within=None):
        """By `tag`, `.class` or `#id`."""
        return [
            each
            for each in (self.open[0] if within is None else within).iter()
            if selector in (each.tag, f"#{each.get('id')}", *(f".{name}" for name in each.get("class", "").split()))
        ]

    def texts(self, selector, within=None):
        return [" ".join(" ".join(each.itertext()).split()) for each in self.all(selector, within)]
