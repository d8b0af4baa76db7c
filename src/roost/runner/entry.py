"""Starting one of the runner's modules in another Python, wherever the package lies."""

from __future__ import annotations


def shipped_code() -> str:
    """The zipapp or the folder that holds these modules."""
    package = __file__.rsplit("/", 2)[0]
    return package.removesuffix("/roost") if package.endswith(".pyz/roost") else package


def python_arguments(module: str) -> list[str]:
    """Arguments with which any Python runs the module's `main`."""
    root = __file__.rsplit("/", 3)[0]
    # With -c the current folder comes first, where the user may have a random.py or a json.py.
    search = f"usual, sys.path = sys.path, [{root!r}, *filter(None, sys.path)]"
    load = f"{search}; from roost.runner.{module} import main; sys.path = usual"
    code = f"import gc, sys; gc.disable(); {load}; gc.freeze(); gc.enable(); main()"  # imports make no garbage
    return ["-X", "utf8", "-c", code]
