"""The `roost` command: a thin layer over `roost.api`."""

import atexit
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from roost.errors import RoostError, StepFailed
from roost.gc_tuning import collect_seldom


def program() -> int:
    """`main` for a process that then ends, without the time that Python takes to dismantle itself."""
    status: int | None = None

    @atexit.register  # first, so that it runs last
    def leave() -> None:
        if status is not None:
            with suppress(OSError):
                sys.stdout.flush()
                os._exit(status)

    status = main()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    collect_seldom()
    from roost.cli.parser import build_parser

    words = list(sys.argv[1:] if arguments is None else arguments)
    options = build_parser(words[0] if words else None).parse_args(words)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # under nohup
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status: int = import_module(f"roost.cli.verbs.{options.command}").main(options)
        sys.stdout.flush()
    except RoostError as error:
        print(f"roost: {error}", file=sys.stderr)
        return 1 if isinstance(error, StepFailed) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"roost: {error}", file=sys.stderr)
        return 1
    return status
