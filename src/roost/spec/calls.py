"""What a `call` adds to its step's inputs: its file, the package around it, or nothing if it is installed."""

import fnmatch
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path


def is_call(target: str) -> bool:
    where, _, function = target.rpartition(":")
    return function.isidentifier() and (where.endswith(".py") or all(map(str.isidentifier, where.split("."))))


def package_of(target: str, folder: Path, inputs: Sequence[str]) -> str:
    """The input that holds the whole of the called code. Empty if its file is enough, or if it is installed."""
    where = target.rpartition(":")[0]
    if where.endswith(".py"):
        return "" if where.startswith("@") else _package_around(where, folder, inputs)
    top = where.partition(".")[0]
    if (folder / top / "__init__.py").is_file():
        return top
    if (folder / f"{top}.py").is_file():
        return f"{top}.py"
    # A folder with neither __init__.py nor this module in it may share a library's name by chance.
    for parent in ("", "src/"):
        module = f"{parent}{where.replace('.', '/')}"
        if any((folder / file).is_file() for file in (f"{module}.py", f"{module}/__init__.py")):
            return f"{parent}{top}" if (folder / parent / top).is_dir() else ""
    return ""


def _package_around(file: str, folder: Path, inputs: Sequence[str]) -> str:
    """A file that doesn't import from its package runs alone, so that edits to the rest rerun nothing."""
    package, parent = "", posixpath.dirname(posixpath.normpath(file))
    while posixpath.basename(parent) not in ("", "..") and (folder / parent / "__init__.py").is_file():
        package, parent = parent, posixpath.dirname(parent)
    if not package:
        return ""
    imported = _imported_names(folder / file)
    if "." in imported:
        return package
    is_listed = any(_may_cover(pattern, package) for pattern in inputs)
    return package if os.path.basename(package) in imported and not is_listed else ""


def _may_cover(pattern: str, package: str) -> bool:
    """Whether an entry of `inputs` brings some or all of the package, in which case the user has chosen what."""
    pattern = posixpath.normpath(pattern)
    return pattern == "." or all(map(fnmatch.fnmatch, package.split("/"), pattern.split("/")))


def _imported_names(file: Path) -> set[str]:
    """The first part of each, or a dot for a relative import."""
    import ast

    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # reported when it is frozen or run
        return set()
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.add("." if node.level else (node.module or "").partition(".")[0])
    return names
