"""`roost doctor` on a host: prints what it finds as JSON. It runs as a plain script."""

import getpass
import json
import os
import platform
import sys
import time

_USUAL_FOLDERS = ("/scratch", "/local", "/localscratch", "/data", "/tmp", "/var/tmp")


def _outlives_jobs(folder: str) -> bool:
    """HTCondor usually gives a job a /tmp of its own, inside its sandbox."""
    twin = os.environ.get("_CONDOR_SCRATCH_DIR", "") + folder
    return twin == folder or not (os.path.exists(twin) and os.path.samefile(twin, folder))


if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))  # so that the probe's runners are there at the same time
    folders = [folder for folder in _USUAL_FOLDERS if os.access(folder, os.W_OK) and _outlives_jobs(folder)]
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    print(json.dumps({"python": platform.python_version(), "user": user, "folders": folders}))
