"""`roost check`."""

import sys
from argparse import Namespace

from roost.cli.arguments import experiment_of, run_options
from roost.humanize import counted


def main(options: Namespace) -> int:
    forecasts = experiment_of(options).check(**run_options(options))
    width = max(len(each.step) for each in forecasts)
    for each in forecasts:
        parts = [] if each.total is None else [counted(each.total, "task")]
        if each.total is not None and each.to_run is not None:
            why = "; ".join(
                f"{count:,}: {reason}" if len(each.reasons) > 1 else reason for reason, count in each.reasons.items()
            )
            parts.append(f"{each.to_run:,} would run ({why or 'all done'})")
        print(f"{each.step:<{width}}  {', '.join([*parts, *filter(None, [each.note])])}")
    for warning in dict.fromkeys(warning for each in forecasts for warning in each.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    return 0
