"""Give each customer in turn to the server that is free first, and print how long they waited."""

import heapq
import sys

free_at = [0.0] * int(sys.argv[1])
for line in sys.stdin:
    arrival, service = map(float, line.split())
    start = max(arrival, free_at[0])
    heapq.heapreplace(free_at, start + service)
    print(f"{start - arrival:.6f}")
