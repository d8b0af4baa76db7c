"""Describe the host that this runs on."""

import os
import platform
from pathlib import Path


def survey(folder):
    if not os.path.isdir(folder):
        raise NotADirectoryError(folder)
    sizes = [path.stat().st_size for path in Path(folder).rglob("*") if not path.is_symlink() and path.is_file()]
    return {
        "kernel": platform.release(),
        "cores": os.sysconf("SC_NPROCESSORS_ONLN"),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "files": len(sizes),
        "bytes": sum(sizes),
    }
