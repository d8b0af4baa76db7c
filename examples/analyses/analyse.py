"""LENGTH TIME BARRIER: print the walks' mean square distance at TIME, and the share that have reached BARRIER."""

import sys
from array import array

length, time, barrier = map(int, sys.argv[1:])
positions = array("h", sys.stdin.buffer.read())
walks = [positions[start : start + time] for start in range(0, len(positions), length)]
print(sum(walk[-1] ** 2 for walk in walks) / len(walks), sum(max(walk) >= barrier for walk in walks) / len(walks))
