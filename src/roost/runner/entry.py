"""Starting one of the runner's modules in another Python, wherever the package lies."""

from __future__ import annotations


def python_arguments(module: str) -> list[str]:
    """Arguments with which any Python runs the module's `main`."""
    root = __file__.rsplit("/", 3)[0]
    load = f"sys.path.insert(0, {root!r}); from roost.runner.{module} import main; del sys.path[0]"
    code = f"import gc, sys; gc.disable(); {load}; gc.freeze(); gc.enable(); main()"  # imports make no garbage
    return ["-X", "utf8", "-c", code]
