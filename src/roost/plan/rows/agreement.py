"""Whether rows agree on some names. Numbers agree by value, and missing values agree with each other."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from roost.common.values import is_none, is_true, python_of, record_of, values_in
from roost.plan.rows.news import Loss

Values = tuple[Hashable, ...]
Partial = tuple[tuple[int, ...], Values]  # which of the names a record has, and its values for those

_MOST_NAMED = 20


def comparable(value: str) -> Hashable:
    """None for a missing value."""
    if value[0] in "if":
        number = python_of(value)
        return number if number == number else None
    if value[0] == "b":
        return "btrue" if is_true(value[1:]) else "bfalse"
    return None if is_none(value) else value


def restricted(record: str, names: Sequence[str]) -> str:
    values = values_in(record)
    return record_of({name: values[name] for name in names if name in values})


class Partials:
    """Keys for records that may lack some of the names, and so agree with any value for those."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._subsets: dict[tuple[int, ...], None] = {}

    def key_of(self, values: Mapping[str, str]) -> Partial:
        subset = tuple([index for index, name in enumerate(self._names) if name in values])
        self._subsets[subset] = None
        return subset, tuple([comparable(values[self._names[index]]) for index in subset])

    def agreeing_with(self, whole: Values) -> list[Partial]:
        """The keys that such records can have, of the kinds seen so far."""
        return [(subset, tuple([whole[index] for index in subset])) for subset in self._subsets]


class Losses:
    """Finds those that could have given a row with certain values."""

    def __init__(self, names: Sequence[str], losses: Iterable[Loss]) -> None:
        self._partials = Partials(names)
        self._by_key: dict[Partial, list[Loss]] = {}
        self._not_allowed: set[Partial] = set()
        for loss in losses:
            key = self._partials.key_of(values_in(loss.values))
            self._by_key.setdefault(key, []).append(loss)
            if not loss.is_allowed:
                self._not_allowed.add(key)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def summary(self, whole: Values, values: str) -> Loss | None:
        """All that agree with `whole`, as one loss of `values`."""
        keys = [key for key in self._partials.agreeing_with(whole) if key in self._by_key]
        if not keys:
            return None
        named = [loss.what for key in keys for loss in self._by_key[key][:_MOST_NAMED]]
        others = sum(len(self._by_key[key]) for key in keys) - len(named)
        what = ", ".join(named) + (f" and {others:,} more" if others else "")
        return Loss(values, what, self._not_allowed.isdisjoint(keys))
