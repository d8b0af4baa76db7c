"""The commands, their flags and their help."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Adder = Callable[[argparse.ArgumentParser], object]


def _flag(*names: str, **settings: Any) -> Adder:
    return lambda parser: parser.add_argument(*names, **settings)


def _switch(*names: str, help: str) -> Adder:
    return _flag(*names, action="store_true", help=help)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} isn't like NAME=VALUE")
    return name, value


def _file(parser: argparse.ArgumentParser) -> None:
    file = parser.add_argument("file", metavar="FILE", help="the experiment file")
    file.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}  # type: ignore[attr-defined]
    parser.add_argument("--dir", metavar="FOLDER", help="the results folder (default: FILE with .results for .toml)")


def _steps(name: str, help: str) -> Adder:
    return _flag(name, metavar="STEP", action="append", default=[], help=help)


_RUN_FLAGS = (
    _file,
    _flag("--set", metavar="NAME=VALUE", type=_pair, action="append", default=[], help="override a var"),
    _steps("--only", "run just this step (may be repeated)"),
    _steps("--rerun", "run this step's tasks again, done or not"),
    _steps("--accept", "keep this step's results after a cosmetic edit"),
    _flag("--limit", metavar="N", type=int, help="a trial of each step's first N tasks, which never publishes"),
    _switch("--keep-scratch", help="keep every task's scratch folder"),
)
_STEP = _flag("step", metavar="STEP", help="a step, or OUTER/INNER in a nested experiment")
_WHERE = _flag("where", metavar="NAME=VALUE", type=_pair, nargs="*", help="parameters that choose tasks")
_OUTPUT = _flag("-o", "--output", metavar="PATH", help="write to this file")


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _number_or_text(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


# Those of a step's `table` keys that `roost data add` takes.
TABLE_FLAGS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "header": ("LINE", _number_or_text, "the line that names the columns"),
    "names": ("A,B", _words, "the columns of a table that has no header"),
    "skip": ("LINES", lambda text: list(map(_number_or_text, _words(text))), "lines that aren't rows, like 2,40"),
    "comment": ("MARK", str, "what starts a comment line"),
    "separator": ("MARK", str, "what separates cells"),
    "use": ("A,B", _words, "the only columns to read"),
    "rename": ("OLD=NEW,...", lambda text: dict(word.rpartition("=")[::2] for word in _words(text)), "new names"),
    "encoding": ("NAME", str, "of a text file that isn't UTF-8"),
    "sheet": ("NAME", _number_or_text, "a workbook's sheet"),
}


def _catalog(default: str | None) -> Adder:
    help = "the catalogue (default: $ROOST_CATALOG, else one in your data folder)"
    return _flag("--catalog", metavar="FILE", default=default, help=help)


_CATALOG = _catalog(argparse.SUPPRESS)  # or it would undo one given before the verb
_DATASET = _flag("name", metavar="NAME", help="the dataset")


class Verb(NamedTuple):
    """Its code is the module of the same name in `roost.cli.verbs`."""

    summary: str
    flags: tuple[Adder, ...]
    examples: tuple[str, ...]
    details: str = ""
    verbs: Mapping[str, Any] = {}  # its own, each a Verb


_DATA_VERBS = {
    "add": Verb(
        "add the rows of a table (text, .xlsx or .parquet) to a dataset",
        (
            _CATALOG,
            _DATASET,
            _flag("table", metavar="TABLE", help="a file, or - for standard input"),
            *(_flag(f"--{key}", metavar=name, type=read, help=help) for key, (name, read, help) in TABLE_FLAGS.items()),
        ),
        ("muons files.csv",),
        "Adding them again changes nothing. A table may come from a pipe:\n"
        "  sqlite3 -csv -header site.db 'select host, path from files' | roost data add muons -\n\ncolumns:\n"
        "  host, path   where a copy is; the path is absolute\n"
        "  size         optional, in bytes\n"
        "  name         optional; rows with one name are replicas (default: the path)\n"
        "  url          optional; read when no host with a copy is left",
    ),
    "scan": Verb(
        "add the files that match a glob",
        (
            _CATALOG,
            _DATASET,
            _flag("glob", metavar="GLOB", help="in quotes; ** matches any depth"),
            _switch("--pool", help="look on every host of the pool, not on this machine"),
        ),
        ("muons '/data/muons/*.root'", "muons '/data/**/*.root' --pool"),
        "Files on different hosts are replicas only if their names and contents match.\n"
        "Scanning again updates changed files, and drops those that have gone.",
    ),
    "ls": Verb(
        "list the datasets, or one dataset's files and each host's share of them",
        (_CATALOG, _flag("name", metavar="NAME", nargs="?", help="the dataset"), _switch("--json", help="print JSON")),
        ("", "muons --json"),
    ),
    "rm": Verb("forget a dataset", (_CATALOG, _DATASET), ("muons",), "Its files are left alone."),
}


VERBS = {
    "init": Verb(
        "write a commented experiment file to start from",
        (_flag("file", metavar="FILE", nargs="?", default="exp.toml", help="its name (default: exp.toml)"),),
        ("", "scan.toml"),
    ),
    "check": Verb("validate, and say how many tasks would run and why", _RUN_FLAGS, ("exp.toml",)),
    "lock": Verb(
        "pin the versions of the steps' software in a lock file, and build it",
        (_file, _switch("--update", help="choose the newest versions that fit, and pull images again")),
        ("exp.toml", "exp.toml --update"),
    ),
    "run": Verb(
        "run on this machine",
        (*_RUN_FLAGS, _flag("-j", "--jobs", metavar="N", type=int, help="cores to use (default: all)")),
        ("exp.toml", "exp.toml -j 4 --limit 3", "exp.toml --set energy=13.6 --dir high.results"),
    ),
    "submit": Verb(
        "run on the HTCondor pool; you may log out",
        (
            *_RUN_FLAGS,
            _switch("--wait", help="show progress until the run ends"),
            _switch("--attached", help="keep the steward in this terminal, which must stay open"),
        ),
        ("exp.toml", "exp.toml --wait --rerun plot"),
    ),
    "compile": Verb(
        "only write the DAG, and print its path",
        _RUN_FLAGS,
        ("exp.toml | tail -1 | xargs condor_submit_dag",),
    ),
    "status": Verb(
        "show each step's progress, its failures, and why it waits",
        (_file, _switch("--watch", help="keep showing it until the run ends"), _switch("--json", help="for programs")),
        ("exp.toml", "exp.toml --watch"),
    ),
    "results": Verb(
        "print a step's rows",
        (
            _file,
            _STEP,
            _OUTPUT,
            _flag(
                "--format", choices=("csv", "json", "parquet", "xlsx"), help="default: by --output's ending, else csv"
            ),
            _switch("--all", help="add unsuccessful tasks, and each task's status, host, time and memory"),
        ),
        ("exp.toml simulate", "exp.toml simulate --all --format json", "exp.toml simulate -o scores.xlsx"),
    ),
    "logs": Verb(
        "show tasks' output; by default the failed ones'",
        (
            _file,
            _STEP,
            _WHERE,
            _switch("-f", "--follow", help="show one task's output as it runs"),
            _switch("--all", help="every task's"),
            _switch("--scratch", help="print only where their kept scratch folders are"),
        ),
        ("exp.toml simulate", "exp.toml simulate seed=7 --follow", "exp.toml simulate seed=7 --scratch"),
    ),
    "history": Verb(
        "show what has happened and why: runs, runners started and lost, tasks evicted, moved and retried",
        (
            _file,
            _flag("step", metavar="STEP", nargs="?", help="only what concerns this step"),
            _WHERE,
            _switch("--json", help="for programs"),
        ),
        ("exp.toml", "exp.toml simulate", "exp.toml simulate seed=7"),
    ),
    "replay": Verb(
        "run one task here and keep its scratch folder; by default the first that failed",
        (_file, _STEP, _WHERE),
        ("exp.toml simulate", "exp.toml simulate seed=7 mode=fast"),
    ),
    "cancel": Verb("stop a run, keeping what has finished", (_file,), ("exp.toml",)),
    "clean": Verb(
        "delete superseded results, kept scratch, frozen inputs, and caches on the hosts",
        (
            _file,
            _switch("--results", help="delete the results too, after asking"),
            _switch("-y", "--yes", help="don't ask"),
        ),
        ("exp.toml", "exp.toml --results"),
    ),
    "adopt": Verb(
        "take over a results folder, after its experiment file was renamed",
        (_file,),
        ("new.toml --dir old.results",),
    ),
    "drain": Verb(
        "give a host only the tasks that no other host can run",
        (
            _file,
            _flag("host", metavar="HOST", help="its full name or first label"),
            _switch("--wait", help="return when the experiment no longer needs it"),
            _switch("--undo", help="use it as before"),
        ),
        ("exp.toml node7 --wait", "exp.toml node7 --undo"),
    ),
    "report": Verb("write one HTML page about the last run", (_file, _OUTPUT), ("exp.toml",)),
    "graph": Verb(
        "draw the steps",
        (
            _file,
            _OUTPUT,
            _flag("--format", choices=("text", "svg", "dot"), help="default: by --output's ending, else text"),
        ),
        ("exp.toml", "exp.toml -o steps.svg"),
    ),
    "data": Verb(
        "catalogue datasets",
        (_catalog(None),),
        ("add muons files.csv", "ls"),
        'The catalogue says which hosts hold each file of a dataset. A step with dataset = "NAME"\n'
        "runs each task on a host that holds its files.",
        _DATA_VERBS,
    ),
    "doctor": Verb(
        "try the pool, and say what it allows",
        (_flag("--wait", metavar="SECONDS", type=float, default=300, help="for the probe to start (default: 300)"),),
        ("",),
    ),
    "schema": Verb("print the experiment file's JSON Schema, for editors", (), ("> roost.schema.json",)),
    "completion": Verb(
        "print a completion script for a shell",
        (_flag("shell", choices=("bash", "zsh", "tcsh")),),
        ("bash >> ~/.bash_completion",),
    ),
}
