"""What a key may hold. A shape both checks a value and describes itself as JSON Schema."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from roost.errors import suggestion
from roost.spec.literals import shown
from roost.spec.source import Invalid, KeyPath

NameCheck = Callable[[str], str | None]


class Shape(NamedTuple):
    types: tuple[type, ...]
    wanted: str  # completes "... is not"
    mend: str
    schema: dict[str, Any]
    convert: Callable[[Any, KeyPath], Any] = lambda value, path: value

    def fits(self, value: Any) -> bool:
        return isinstance(value, self.types) and (bool in self.types or not isinstance(value, bool))

    def read(self, value: Any, path: KeyPath) -> Any:
        """The value as the model holds it. Raises Invalid."""
        if not self.fits(value):
            raise Invalid(path, f"{shown(value)} is not {self.wanted}. {self.mend}")
        try:
            return self.convert(value, path)
        except ValueError as error:
            raise Invalid(path, str(error)) from None

    def then(self, convert: Callable[[Any], Any]) -> "Shape":
        """The same, passed through a function that may raise ValueError with a message."""
        return self._replace(convert=lambda value, path: convert(self.convert(value, path)))

    def where(self, test: Callable[[Any], object], **schema: Any) -> "Shape":
        def checked(value: Any) -> Any:
            if not test(value):
                raise ValueError(f"{shown(value)} is not {self.wanted}. {self.mend}")
            return value

        return self.then(checked)._replace(schema=self.schema | schema)

    def about(self, description: str) -> "Shape":
        return self._replace(schema={"description": description, **self.schema})


FLAG = Shape((bool,), "true or false", "Write one of those, without quotes.", {"type": "boolean"})


def like(example: str) -> str:
    return f"Write it like {example}."


def text(wanted: str, example: str) -> Shape:
    shape = Shape((str,), wanted, like(example), {"type": "string"})
    return shape.where(lambda value: value.strip() and "\0" not in value, minLength=1)


def named(example: str, problem_with: NameCheck) -> Shape:
    def checked(name: str) -> str:
        if problem := problem_with(name):
            raise ValueError(problem)
        return name

    return text("a name", example).then(checked)


def whole(least: int, most: int = 2**31 - 1) -> Shape:
    wanted = f"a whole number from {least} to {most:,}"
    shape = Shape((int,), wanted, like(f"{least + 2}, without quotes"), {"type": "integer"})
    return shape.where(lambda value: least <= value <= most, minimum=least, maximum=most)


def choice(*words: str) -> Shape:
    shape = Shape((str,), "one of the choices", f"Write {' or '.join(map(shown, words))}.", {"type": "string"})
    return shape.where(words.__contains__, enum=list(words))


def listed(item: Shape, example: str, *, empty: bool = True) -> Shape:
    def convert(values: list[Any], path: KeyPath) -> tuple[Any, ...]:
        if not values and not empty:
            raise ValueError(f"the list is empty. {like(example)}")
        return tuple([item.read(value, (*path, index)) for index, value in enumerate(values)])

    schema = {"type": "array", "items": item.schema, "minItems": int(not empty)}
    return Shape((list,), "a list", like(example), schema, convert)


def either(wanted: str, example: str, *shapes: Shape) -> Shape:
    """One of several shapes, told apart by the value's type."""

    def convert(value: Any, path: KeyPath) -> Any:
        return next(shape for shape in shapes if shape.fits(value)).read(value, path)

    types = tuple(kind for shape in shapes for kind in shape.types)
    return Shape(types, wanted, like(example), {"anyOf": [shape.schema for shape in shapes]}, convert)


def several(item: Shape, example: str, *, empty: bool = True) -> Shape:
    """A list, or one item standing for a list of one."""
    one = item.then(lambda value: (value,))
    return either(f"{item.wanted} or a list of them", example, listed(item, example, empty=empty), one)


def table(
    fields: Mapping[str, Shape],
    example: str,
    *,
    required: tuple[str, ...] = (),
    one_of: tuple[str, ...] = (),
    misplaced: NameCheck = lambda key: None,
) -> Shape:
    """A table with fixed keys. `misplaced` explains a key that belongs somewhere else."""

    def convert(given: dict[str, Any], path: KeyPath) -> dict[str, Any]:
        for key in given:
            if key not in fields:
                raise Invalid((*path, key), misplaced(key) or f"unknown key. {suggestion(key, fields)}")
        for key in required:
            if key not in given:
                raise ValueError(f"{key} is missing. {like(example)}")
        if one_of and sum(key in given for key in one_of) != 1:
            raise ValueError(f"give exactly one of {' and '.join(one_of)}. {like(example)}")
        return {key: fields[key].read(value, (*path, key)) for key, value in given.items()}

    properties = {key: shape.schema for key, shape in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
    if one_of:
        schema["oneOf"] = [{"required": [key]} for key in one_of]
    return Shape((dict,), "a table", like(example), schema, convert)


def mapping(problem_with: NameCheck, item: Shape, example: str, misplaced: NameCheck = lambda key: None) -> Shape:
    """A table whose keys the user chooses. `misplaced` explains a bad value whose key belongs somewhere else."""

    def convert(given: dict[str, Any], path: KeyPath) -> dict[str, Any]:
        for key, value in given.items():
            if problem := problem_with(key) or (not item.fits(value) and misplaced(key)):
                raise Invalid((*path, key), problem)
        return {key: item.read(value, (*path, key)) for key, value in given.items()}

    return Shape((dict,), "a table", like(example), {"type": "object", "additionalProperties": item.schema}, convert)
