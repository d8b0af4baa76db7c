"""A folder with an experiment in it, and the installed `roost` command, as a user has them."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

# In a stage: note that this task ran, in a folder that every host can write.
TALLY = 'mktemp "$tally/${i:-x}.$ROOST_HOST.XXXXXX" > /dev/null'


def eventually(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


class Lab:
    """`@SHARED@` in a written file stands for a folder that all hosts can write."""

    pool = None
    start_words = ("run", "-j", "2")

    def __init__(self, root):
        self.folder = root / "lab"
        self.shared = root / "shared"
        self.scratch = root / "tmp"
        for folder in (self.folder, self.shared, self.scratch):
            folder.mkdir()
        self.hosts = [os.uname().nodename.lower()]
        self.env = {"TMPDIR": str(self.scratch), "ROOST_CATALOG": str(root / "catalog.db")}
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    @property
    def results(self):
        return self.folder / "exp.results"

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").replace("@SHARED@", str(self.shared)).encode()
        path.write_bytes(content)
        path.chmod(mode)
        return path

    def experiment(self, text, name="exp.toml"):
        """`@TALLY@` in a stage makes `tally` count it, by its parameter i."""
        return self.write(name, text.replace("@TALLY@", TALLY.replace("$tally", str(self.shared))))

    def edit(self, old, new, name="exp.toml"):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new).encode())

    def copy_in(self, source):
        shutil.copytree(source, self.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.results"))

    def popen(self, *words, env=None, **options):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        environment = {**os.environ, "PATH": path, **self.env, **(env or {})}
        process = subprocess.Popen(
            words, cwd=self.folder, env=environment, text=True, errors="replace", start_new_session=True, **streams
        )
        self.started.append(process)
        return process

    def finish(self, process, expect=0, timeout=200, input=None):
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"it hangs:\n{self.roost('status', 'exp.toml', expect=None).stdout}") from None
        assert expect is None or process.returncode == expect, f"exit {process.returncode}\n{stdout}{stderr}"
        done = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
        done.text = stdout + stderr
        return done

    def command(self, *words, expect=0, env=None, input=None):
        return self.finish(self.popen(*words, env=env, stdin=subprocess.PIPE), expect, input=input)

    def roost(self, *words, **options):
        return self.command("roost", *words, **options)

    def start(self, *flags, file="exp.toml", env=None):
        """`roost run`, or `roost submit --wait`, in the background."""
        return self.popen("roost", *self.start_words, file, *flags, env=env)

    def go(self, *flags, expect=0, **options):
        """The same to its end, after which nothing may be left."""
        done = self.finish(self.start(*flags, **options), expect)
        self.assert_tidy()
        return done

    def assert_tidy(self):
        assert not list(self.scratch.iterdir())
        assert not self.processes()

    def processes(self):
        """Those whose working folder is in the lab's scratch space."""
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with suppress(OSError):
                found += [int(link.parent.name)] if os.readlink(link).startswith(str(self.scratch)) else []
        return found

    def csv(self, step, name="results.csv"):
        with open(self.results / step / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def column(self, step, column, name="results.csv"):
        return [row[column] for row in self.csv(step, name)]

    def rows(self, step, *flags, file="exp.toml"):
        return json.loads(self.roost("results", file, step, "--format", "json", *flags).stdout)

    def status(self, step=None, file="exp.toml"):
        status = json.loads(self.roost("status", file, "--json").stdout)
        return next((each for each in status["steps"] if each["name"] == step), {}) if step else status

    def tally(self, clear=False):
        """The i of each task that has run, sorted."""
        paths = [path for path in self.shared.iterdir() if re.match(r"(-?\d+|x)\.", path.name)]
        found = sorted((path.name.partition(".")[0] for path in paths), key=lambda i: (len(i), i))
        for path in paths if clear else ():
            path.unlink()
        return found

    def records(self, kind, step="a"):
        """How many of a kind the step's journal has."""
        journal = self.results / f".roost/steps/{step}/journal"
        return journal.read_bytes().count(f'"is":"{kind}"'.encode()) if journal.exists() else 0

    def tree(self, folder=None):
        """What a user sees in a results folder, less the provenance, whose dates differ from run to run."""
        folder = folder or self.results
        paths = [
            path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts)
        ]
        paths = [path for path in paths if not (path.name == "provenance.json" and b'"made_by"' in path.read_bytes())]
        return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


class PoolLab(Lab):
    start_words = ("submit", "--wait")

    def __init__(self, pool):
        self.pool = pool
        self.folder = pool.workdir()
        self.shared = pool.shared
        self.hosts = [f"{host}.pool.test" for host in pool.hosts]
        self.env = {}
        self.started = []
        self._has_new_files = True

    def write(self, *arguments, **options):
        self._has_new_files = True
        return super().write(*arguments, **options)

    def popen(self, *words, env=None, **options):
        if self._has_new_files:
            subprocess.run(["chown", "-hR", "alice:", self.folder], check=False)
            self._has_new_files = False
        self.started.append(self.pool.popen(words, cwd=self.folder, env={**self.env, **(env or {})}, **options))
        return self.started[-1]

    def assert_tidy(self, hosts=None):
        eventually(lambda: not self.pool.queue(), 30)  # DAGMan ends a few seconds after the results are final
        for host in hosts or self.pool.hosts:
            eventually(lambda host=host: not self.pool.processes(host), 20)
            eventually(lambda host=host: not list(self.pool.execute_dir(host).glob("dir_*")), 20)

    def runners(self):
        return [job for job in self.pool.queue() if "RoostRunner" in job]
