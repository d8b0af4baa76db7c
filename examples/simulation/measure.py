"""Print the mean wait, and the share of customers who waited at all."""

import statistics
import sys

waits = [float(line) for line in sys.stdin]
print(f"{statistics.fmean(waits):.4f} {statistics.fmean(wait > 0 for wait in waits):.4f}")
