"""`roost init`."""

from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from roost.errors import RoostError


def main(options: Namespace) -> int:
    try:
        with Path(options.file).open("xb") as file:
            file.write(files("roost.spec").joinpath("template.toml").read_bytes())
    except FileExistsError:
        raise RoostError(f"{options.file} is there already. Give another name.") from None
    print(f"Wrote {options.file}. Try: roost run {options.file}")
    return 0
