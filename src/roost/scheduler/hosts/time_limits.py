"""How long a site lets a job run, as learnt from one that it ended for that."""

from typing import NamedTuple

_USABLE = 0.9  # sites check their limits only now and then, so the one that was seen is a little too long
_MANY_TURNS = 10**6


class TimeLimit(NamedTuple):
    seconds: float
    reason: str  # in the site's words

    def turns_left(self, age: float, longest_task: float, has_checkpoints: bool) -> int:
        """How many tasks a job of this age can still run one after another."""
        needed = min(longest_task, self.seconds / 4) if has_checkpoints else longest_task
        left = max(0.0, _USABLE * self.seconds - age)
        return int(left / max(needed, self.seconds / _MANY_TURNS))
