"""A seeded pool in virtual time, on which the real steward runs: its scheduler, journals, mailboxes and output folders.

Only HTCondor and the runners are imitated. `python -m benchmarks.simulate` runs many schedules, or one large one.
"""

from simulator.lineage import lineage_schedule
from simulator.schedule import Schedule, SimulatedStep, random_schedule
from simulator.trial import Outcome, run_schedule

__all__ = ["Outcome", "Schedule", "SimulatedStep", "lineage_schedule", "random_schedule", "run_schedule"]
