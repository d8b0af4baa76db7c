"""Run a command with its output in .stdout and .stderr, and print its times and peak memory: TIMEOUT COMMAND..."""

import json
import os
import signal
import sys
import time
from contextlib import suppress


def cpu_of_others() -> float:
    """Seconds used by the processes that are left in this namespace, and by those that they have waited for."""
    ticks = 0
    for name in os.listdir("/proc"):
        if name.isdigit() and name != "1":
            with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                ticks += sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def main(timeout: float, argv: list[str]) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    streams = [(os.POSIX_SPAWN_OPEN, 1, ".stdout", flags, 0o644), (os.POSIX_SPAWN_OPEN, 2, ".stderr", flags, 0o644)]
    started = time.monotonic()
    child = os.posix_spawnp(argv[0], argv, os.environ, file_actions=streams, setsigdef=[signal.SIGPIPE])
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, timeout)
    pid, cpu = 0, 0.0
    while pid != child:  # as the first process of a namespace, this one also inherits orphans
        pid, status, usage = os.wait4(-1, 0)
        cpu += usage.ru_utime + usage.ru_stime
    finished = time.monotonic()
    if os.getpid() == 1:
        cpu += cpu_of_others()
    if status:
        late = finished - started >= timeout
        ending = f"took over {timeout:g} s" if late else f"exited with {os.waitstatus_to_exitcode(status)}"
        with open(".stdout", errors="replace") as stdout, open(".stderr", errors="replace") as stderr:
            sys.exit(f"{' '.join(argv)[:200]} {ending}\n{stdout.read()[-500:]}{stderr.read()[-1500:]}")
    print(json.dumps({"started": started, "finished": finished, "cpu": cpu, "peak": usage.ru_maxrss * 1024}))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
