"""Use the test pool by hand: python -m testpool up; python -m testpool on ap condor_status; python -m testpool down"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from testpool import machine
from testpool.imitations import IMITATIONS
from testpool.layout import ACCESS_POINT, KEEPER, LOCK
from testpool.pool import Pool
from testpool.release import SUITES
from testpool.system import PoolError, exclusive


def up(options: argparse.Namespace) -> int:
    """Leave a process in the background that holds the pool until `down`."""
    site = {
        name: getattr(options, name) for name in ("hosts", "cpus", "suite", "rate", "static_slots", "nobody", "stock")
    }
    site |= IMITATIONS[options.like].site if options.like else {}
    pool = Pool(**site | {"config": "\n".join([site.get("config", ""), *options.config])})
    ready, tell_ready = os.pipe()
    if os.fork():
        os.close(tell_ready)
        return 0 if os.read(ready, 1) else 1
    os.close(ready)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with pool:
        KEEPER.write_text(str(os.getpid()))
        print(f"Up: {ACCESS_POINT}, {', '.join(pool.hosts)}. A folder for alice: {pool.workdir()}", flush=True)
        os.setsid()
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.write(tell_ready, b".")
        while True:
            signal.pause()


def on(options: argparse.Namespace) -> int:
    pool = Pool.attach()
    if options.host not in (ACCESS_POINT, *pool.hosts) or not options.command:
        raise PoolError(f"expected one of {', '.join([ACCESS_POINT, *pool.hosts])}, then a command")
    if KEEPER.exists():  # a test's pool keeps the roost that it started with
        pool.install_roost()
    cwd = Path.cwd() if options.host == ACCESS_POINT else None
    env = dict(pair.split("=", 1) for pair in options.env)
    terminal = {"stdin": None, "stdout": None, "stderr": None, "start_new_session": False}
    process: subprocess.Popen[str] = pool.popen(options.command, options.host, options.user, cwd, env, **terminal)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command
    return process.wait()


def down(_: argparse.Namespace) -> int:
    """Stop a pool made by `up`. One that a test holds is waited for, never taken away."""
    with suppress(FileNotFoundError, ProcessLookupError):
        keeper = int(KEEPER.read_text())
        if b"testpool" in Path(f"/proc/{keeper}/cmdline").read_bytes():
            os.kill(keeper, signal.SIGTERM)
    with exclusive(LOCK, "the pool"):
        machine.clear()
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m testpool", description=__doc__)
    verbs = parser.add_subparsers(required=True)

    verb = verbs.add_parser("up", help="start a pool; tests and benchmarks wait until it is down again")
    verb.set_defaults(action=up)
    verb.add_argument("--hosts", type=int, default=3)
    verb.add_argument("--cpus", type=int, default=2, help="cores on each execute host")
    verb.add_argument("--suite", choices=SUITES, default=SUITES[0], help="Debian suite: HTCondor 23.9 or 25.x")
    verb.add_argument("--rate", help="speed of every link, such as 200mbit")
    verb.add_argument("--config", action="append", default=[], metavar="LINE", help="add to HTCondor's configuration")
    verb.add_argument("--static-slots", action="store_true", help="one slot per core")
    verb.add_argument("--nobody", action="store_true", help="run jobs as nobody")
    verb.add_argument("--like", choices=IMITATIONS, help="imitate a real site's rules")
    verb.add_argument("--stock", action="store_true", help="keep HTCondor's own timers")

    verb = verbs.add_parser("on", help="run a command on a host; on ap, in the current folder")
    verb.set_defaults(action=on)
    verb.add_argument("--user", default="alice")
    verb.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    verb.add_argument("host", help="ap, ep1, ep2...")
    verb.add_argument("command", nargs=argparse.REMAINDER)

    verbs.add_parser("down", help="stop the pool and delete its hosts' disks").set_defaults(action=down)

    options = parser.parse_args()
    try:
        return int(options.action(options))
    except PoolError as error:
        print(f"testpool: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
