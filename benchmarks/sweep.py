"""The work that most contests share: a shell task for each i from 1 to a count, which prints one number."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.places import expect


@dataclass(frozen=True)
class Sweep:
    count: int
    stages: Sequence[str] = ('/bin/echo "$i"',)
    answer: Callable[[int], int] = lambda i: i
    handed_on: Sequence[str] = ()  # the file that each stage but the last leaves for the next
    inputs: Sequence[str] = ()

    @property
    def points(self) -> range:
        return range(1, self.count + 1)

    @property
    def script(self) -> str:
        """All the stages fused by hand, in a folder of their own if they write files."""
        if not self.handed_on:
            return " && ".join(self.stages)
        return " && ".join(['own=$(mktemp -d) && cd "$own"', *self.stages, 'cd / && rm -r "$own"'])

    @property
    def argv(self) -> list[str]:
        """The command, to which i is appended. No peer pays for a shell that the task doesn't need."""
        program, _, arguments = self.script.partition(" ")
        return [program] if arguments == '"$i"' else ["/bin/sh", "-c", f"i=$0; {self.script}"]

    def check(self, answers: Iterable[str | int], ordered: bool = True) -> None:
        got, wanted = [int(answer) for answer in answers], [self.answer(i) for i in self.points]
        if not ordered:
            got, wanted = sorted(got), sorted(wanted)
        expect(got == wanted, f"wrong answers: {len(got)} starting {got[:3]}, not {len(wanted)} starting {wanted[:3]}")
