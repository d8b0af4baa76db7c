"""What a `software` key asks for, with the user's environment.yml or requirements.txt read."""

import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from roost.spec.model import Software

_DEFAULT_CHANNEL = "conda-forge"
_URL = re.compile(r'(?P<scheme>\b[a-zA-Z][\w+.-]*://)(?:[^/\s"]*@)?(?P<rest>[^\s"?#]*)(?:\?[^\s"#]*)?')
_TOKEN = re.compile(r"/t/[^/\s]+(?=/)")  # how a conda channel's URL holds one
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")
_CONSTRAINT = re.compile(r"(?:-c|--constraint)[\s=]*(.+)")
_LOCAL = re.compile(r"-e|--editable|[./~]|file:|[\w.\[\],-]+\s*@\s*(file:|[./~])")
_EXTRA = ("rattler", "uv", "yaml", "zstandard")


class SoftwareError(Exception):
    """Whoever catches it names the key."""


class Request(NamedTuple):
    conda: list[str]
    pip: list[str]  # the lines of a requirements file
    constraints: list[str]  # for pip
    channels: list[str]
    glibc: str
    cuda: str

    def public(self) -> dict[str, list[str] | str]:
        """As a lock holds it. Other credentials, or packages in another order, make the same request."""
        lists = {"conda": sorted(self.conda), "pip": sorted(self.pip), "constraints": sorted(self.constraints)}
        clean = {key: list(map(without_credentials, texts)) for key, texts in lists.items() if texts}
        target = {"glibc": self.glibc, "cuda": self.cuda} if self.cuda else {"glibc": self.glibc}
        return {**clean, "channels": list(map(without_credentials, self.channels)), **target}

    def as_written(self, pin: str) -> str:
        """For a lock: without credentials, and with any ${NAME} back in its URL."""
        pin = without_credentials(pin)
        for found in _URL.finditer("\n".join(self.pip)):
            pin = pin.replace(without_credentials(os.path.expandvars(found[0])), without_credentials(found[0]))
        return pin

    def with_credentials(self, url: str) -> str:
        """A lock's URL as this request writes it."""
        written = [found[0] for text in (*self.channels, *self.conda, *self.pip) for found in _URL.finditer(text)]
        for each in written:
            if f"{url}/".startswith(f"{without_credentials(each).rstrip('/')}/"):
                return os.path.expandvars(each.rstrip("/")) + url[len(without_credentials(each).rstrip("/")) :]
        return url


def without_credentials(text: str) -> str:
    """The text with no user, password, token or query in any of its URLs."""
    return _URL.sub(lambda url: url["scheme"] + _TOKEN.sub("", url["rest"]), text)


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise SoftwareError("this needs roost's `software` extra: pip install py-rattler pyyaml uv zstandard")


def read_request(software: Software, folder: Path) -> Request:
    request = Request([], [], [], list(software.channels), software.glibc, software.cuda)
    if isinstance(software.conda, str):
        _add_environment_file(request, folder / software.conda)
    else:
        request.conda.extend(software.conda)
    _add_requirements(request, [f"-r {software.pip}"] if isinstance(software.pip, str) else list(software.pip), folder)
    # Anaconda's own channel, which exported files name, needs a licence and mixes badly with conda-forge.
    channels = [_DEFAULT_CHANNEL if name == "defaults" else name for name in request.channels if name != "nodefaults"]
    return request._replace(channels=list(dict.fromkeys(channels)) or [_DEFAULT_CHANNEL])


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        mend = 'Correct the path, or list packages like ["numpy"].'
        raise SoftwareError(f"{path} can't be read: {error.strerror}. {mend}") from None
    except UnicodeError:
        raise SoftwareError(f"{path} isn't UTF-8 text. Save it as that.") from None


def _add_environment_file(request: Request, path: Path) -> None:
    text = _read(path)
    require_extra()
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # every value stays text
    except yaml.YAMLError as error:
        raise SoftwareError(without_credentials(f"{path} isn't YAML: {error}")) from None
    if not (isinstance(document, dict) and isinstance(document.get("dependencies"), list)):
        raise SoftwareError(f"{path} has no list of dependencies. Write it as `conda env export` does.")
    if document.get("variables"):
        raise SoftwareError(f"{path} sets variables. Move them to the step's env.")
    request.channels.extend(_texts(document.get("channels") or [], path, "channels"))
    for entry in document["dependencies"]:
        if isinstance(entry, dict) and list(entry) == ["pip"]:
            _add_requirements(request, _texts(entry["pip"] or [], path, "pip"), path.parent)
        else:
            request.conda.extend(_texts([entry], path, "dependencies"))


def _texts(given: object, path: Path, key: str) -> list[str]:
    if not (isinstance(given, list) and all(isinstance(each, str) for each in given)):
        raise SoftwareError(f"{path}: {key} must be a list of names, each on a line that starts with a dash.")
    return given


def _add_requirements(request: Request, lines: list[str], folder: Path) -> None:
    for is_constraint, line in _requirements(lines, folder, False, ()):
        if _LOCAL.match(line):
            raise SoftwareError(f"{line!r} is a path, which a lock can't pin. Put that code in inputs instead.")
        (request.constraints if is_constraint else request.pip).append(line)


def _requirements(
    lines: list[str], folder: Path, is_constraint: bool, within: tuple[Path, ...]
) -> Iterator[tuple[bool, str]]:
    """Without comments, and with the files that they name in their place."""
    for written in lines:
        line = " ".join(re.sub(r"(^|\s)#.*", "", written).split())
        if named := _INCLUDE.fullmatch(line) or _CONSTRAINT.fullmatch(line):
            path = Path(os.path.realpath(folder / named[1]))
            if path in within:
                raise SoftwareError(f"{path} includes itself. Break the cycle.")
            inner = _read(path).replace("\\\n", " ").splitlines()
            yield from _requirements(inner, path.parent, is_constraint or named.re is _CONSTRAINT, (*within, path))
        elif line:
            yield is_constraint, line
