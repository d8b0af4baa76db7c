"""A step's environment and container image: made ready and frozen once a run, and known by their contents."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypedDict

from roost.common.manifest import FILE, FOLDER, LINK, Entry
from roost.plan.inputs.freezer import entries_digest
from roost.protocol.config import Manifest, Shipped
from roost.runner.software.preparing import IMAGE
from roost.software.lock import LockFile, digest_of_packages
from roost.software.request import Request, SoftwareError, read_request, require_extra, without_credentials
from roost.software.store import ARCHIVE, PYTHON, SIZE, SoftwareStore
from roost.spec.model import Spec, Step
from roost.store.blobs import Store
from roost.store.signatures import digest_of

_ON_EVERY_HOST = "/cvmfs/"


class Frozen(TypedDict):
    """Plain JSON, for a snapshot."""

    shipped: Shipped
    unshipped: Manifest  # an image that is used in place, whose blobs spare the next run from reading it
    size: int  # once it is unpacked on a host
    here: str  # an environment's folder on the submit side, if anything runs in it there
    python: str  # an archive of an environment's Python, for a runner on a host that has none
    description: dict[str, object]  # for people; it has no credentials


def freeze_environment(spec: Spec, step: Step, store: Store, is_local: bool) -> Frozen:
    """A dry run neither solves nor builds."""
    with blaming(spec, step, "software"):
        request, lock, kept = request_of(spec, step), LockFile(spec.lock), SoftwareStore()
        locked = lock.find(request)
        if store.dry:
            if not (locked and kept.built(locked).exists()):
                require_extra()
            return _unmade(digest_of_packages(locked) if locked else digest_of(request.public()))
        if not locked:
            locked = kept.solve(request)
            lock.put(locked)
            drop_unused(spec, lock)
        built = kept.build(request, locked)
        here = kept.unpack(built) if is_local or step.merge or step.rounds else ""
    files = [] if is_local else list(_entries(store, str(built / ARCHIVE), ARCHIVE))
    return Frozen(
        shipped=Shipped(digest=built.name, path=here if is_local else "", files=files),
        unshipped=[],
        size=0 if is_local else int((built / SIZE).read_text()),
        here=here,
        python=str(built / PYTHON) if (built / PYTHON).exists() else "",
        description={"lock": spec.lock.name, "digest": built.name, **locked},
    )


def freeze_image(spec: Spec, step: Step, store: Store, is_local: bool) -> Frozen:
    assert step.container
    name, files = without_credentials(step.container), []
    with blaming(spec, step, "container"):
        if "://" in step.container:
            kept = SoftwareStore()
            if store.dry and not kept.pulled(step.container).exists():
                return _unmade(digest_of(name))
            path = str(kept.pull(step.container))
        else:
            path = os.path.realpath(spec.folder / os.path.expanduser(step.container))
        if not path.startswith(_ON_EVERY_HOST):
            try:
                files = list(_entries(store, path, IMAGE))
            except OSError as error:
                if not (error.filename or "").startswith(path):
                    raise
                mend = 'Name an image file or folder, or a URL like "docker://debian:13".'
                raise SoftwareError(f"{error.filename} can't be read: {error.strerror}. {mend}") from None
    digest = entries_digest(files) if files else digest_of(path)
    travels = bool(files) and not is_local
    return Frozen(
        shipped=Shipped(digest=digest, path="" if travels else path, files=files if travels else []),
        unshipped=[] if travels else files,
        size=sum(entry.size for entry in files) if travels else 0,
        here="",
        python="",
        description={"image": name, "digest": digest},
    )


@contextmanager
def blaming(spec: Spec, step: Step, key: str) -> Iterator[None]:
    try:
        yield
    except SoftwareError as error:
        raise spec.error(step, key, str(error)) from None


def request_of(spec: Spec, step: Step) -> Request:
    assert step.software
    return read_request(step.software, spec.folder)


def drop_unused(spec: Spec, lock: LockFile) -> None:
    """The dicts of one folder share a lock, so nothing is dropped from that."""
    if spec.source.path:
        lock.keep_only([request_of(spec, step) for step in spec.steps.values() if step.software])


def _unmade(digest: str) -> Frozen:
    return Frozen(
        shipped=Shipped(digest=digest, path="", files=[]), unshipped=[], size=0, here="", python="", description={}
    )


def _entries(store: Store, source: str, target: str) -> Iterator[Entry]:
    """Unlike an input's, an image's links are all kept, since they point within it when it runs."""
    found = os.lstat(source)
    if stat.S_ISLNK(found.st_mode):
        yield Entry(target, LINK, target=os.readlink(source))
    elif stat.S_ISREG(found.st_mode):
        pieces, digest = store.freeze(source, found)
        yield Entry(target, FILE, found.st_mode & 0o777, found.st_size, digest, found.st_mtime_ns, pieces)
    elif stat.S_ISDIR(found.st_mode):
        yield Entry(target, FOLDER, found.st_mode & 0o777, modified=found.st_mtime_ns)
        for name in sorted(os.listdir(source)):
            yield from _entries(store, f"{source}/{name}", f"{target}/{name}")
