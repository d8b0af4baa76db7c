"""`roost doctor`."""

from argparse import Namespace

from roost.control.doctor import diagnose


def main(options: Namespace) -> int:
    healthy = True
    for finding in diagnose(options.wait):
        healthy = healthy and not finding.fatal
        verdict = "PROBLEM" if finding.fatal else "ok" if finding.good else "note"
        print(f"{verdict:<8} {finding.subject}: {finding.fact}")
        print(f"{'':<9}  {finding.consequence}", flush=True)
    return int(not healthy)
