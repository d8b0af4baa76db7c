"""Which names are allowed. Each function returns what is wrong with a name, or None."""

from roost.runner.host.allocation import THREAD_VARIABLES
from roost.spec.limits import MAX_NAME_LENGTH
from roost.spec.literals import shown

# Bash sets these itself, or changes its behaviour when they are set.
BASH_VARIABLES = frozenset(
    """_ BASH BASHOPTS BASHPID CDPATH COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE FUNCNAME
    FUNCNEST GLOBIGNORE GLOBSORT GROUPS HISTCMD IFS LINENO OLDPWD OPTARG OPTERR OPTIND PIPESTATUS POSIXLY_CORRECT PPID
    PS1 PS2 PS4 PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM TMOUT UID""".split()  # noqa: SIM905
)
# Every task has these. `env` may replace them on purpose; a parameter would do so by accident.
TASK_VARIABLES = frozenset(["PATH", "HOME", "USER", "LANG", "TMPDIR", "CUDA_VISIBLE_DEVICES", *THREAD_VARIABLES])
_LOADER_VARIABLES = frozenset(
    """SHELL GCONV_PATH GLIBC_TUNABLES LOCPATH NLSPATH PYTHONHOME PYTHONPATH PYTHONSTARTUP PYTHONINSPECT LC_ALL
    LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME""".split()  # noqa: SIM905
)


def label_problem(name: str) -> str | None:
    """For steps and turnstiles."""
    if name[:1] in ("", "-") or not _is_identifier("_" + name.replace("-", "_")):
        return f"{shown(name)} can't be a name. Use letters, digits, _ and -, and don't start with -."
    return _length_problem(name)


def variable_problem(name: str) -> str | None:
    """For `env` and `pass_env`."""
    if not _is_identifier(name):
        return (
            f"{shown(name)} can't be the name of a shell variable. "
            "Use unaccented letters, digits and _, and start with a letter."
        )
    return _owner_problem(name) or _length_problem(name)


def parameter_problem(name: str) -> str | None:
    """For parameters and vars."""
    return variable_problem(name) or inherited_problem(name)


def inherited_problem(name: str) -> str | None:
    """For an earlier step's columns, which become parameters even if only Python can name them."""
    if name in TASK_VARIABLES or name in _LOADER_VARIABLES or name.startswith(("LD_", "DYLD_")):
        return (
            f"{name} would change how the task's programs are found or run. "
            f"Rename it, say to {name.lower()}; to set it on purpose, use env."
        )
    return _owner_problem(name) or _underscore_problem(name)


def column_problem(name: str) -> str | None:
    if not name or "=" in name or "\0" in name:
        return f"{shown(name)} can't name a column. Use some text without = or NUL."
    return _underscore_problem(name) or _length_problem(name)


def _is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _owner_problem(name: str) -> str | None:
    if name in BASH_VARIABLES or name.startswith("BASH_"):
        return f"{name} has a meaning of its own in bash. Choose another name."
    if name.startswith("ROOST_"):
        return f"{name} starts with ROOST_, like the variables that roost sets. Choose another name."
    return None


def _underscore_problem(name: str) -> str | None:
    return f"{name} starts with _, like the columns that roost adds. Remove the _." if name[0] == "_" else None


def _length_problem(name: str) -> str | None:
    return f"{shown(name)} is over {MAX_NAME_LENGTH} characters. Shorten it." if len(name) > MAX_NAME_LENGTH else None
