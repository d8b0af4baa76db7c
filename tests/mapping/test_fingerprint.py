"""The digest of a function: the same in any process, and different if anything that it uses is."""

import json
import sys

import pytest

from roost.mapping.fingerprint import Fingerprint, Unpicklable
from roost.mapping.modules import Modules

SOURCE = """
import abc, collections, dataclasses, datetime, decimal, enum, functools, logging, math, pathlib, re, typing
import numpy, pandas

T = typing.TypeVar("T")
WORDS = {"alpha", "beta", "gamma", "delta"}
NESTED = {"sets": [frozenset("abc"), {("x", 1), ("y", 2)}], "tally": collections.Counter("aab")}
GRID = numpy.arange(12.0).reshape(3, 4)
FRAME = pandas.DataFrame({"n": [1, 2], "name": ["ann", "bob"], "day": pandas.to_datetime(["2020-01-01", None])})
RANDOM = numpy.random.default_rng(7)
OTHERS = [re.compile("a+"), pathlib.Path("in.txt"), decimal.Decimal("1.5"), datetime.date(2020, 2, 2), GRID[:, 1]]
LOG = logging.getLogger("mine")
LOOP = [1]
LOOP.append(LOOP)
UNUSED = 0

class Colour(enum.Flag):
    RED = 1
    BLUE = 2

class Shape(abc.ABC):
    sides = 3
    @property
    def angle(self): return 360 / self.sides
    @staticmethod
    def unit(): return "degrees"

@dataclasses.dataclass
class Box(Shape, typing.Generic[T]):
    size: int = 5
    tags: set = dataclasses.field(default_factory=lambda: {"p", "q"})

class Pair(typing.NamedTuple):
    left: int
    right: str

class Slotted:
    __slots__ = ("held",)

BOX, PAIR, SLOTTED = Box(8), Pair(1, "r"), Slotted()
SLOTTED.held = 10

@functools.lru_cache
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def scaler(factor): return lambda x: factor * x
double = scaler(2)
rounded = functools.partial(round, ndigits=3)

def f(x, y=1, *, z=0.0):
    used = [WORDS, NESTED, GRID, FRAME, RANDOM, OTHERS, LOG, LOOP, Colour.RED, BOX, PAIR, SLOTTED]
    return [rounded(double(math.sin(x))) + fibonacci(each) for each in range(9) if x in {"u", "v", "w"}]
"""
EDITS = [
    ("math.sin", "math.cos"),
    ("range(9)", "range(10)"),
    ('"w"}', '"x"}'),
    ("y=1", "y=True"),
    ("z=0.0", "z=-0.0"),
    ('"delta"', '"omega"'),
    ('("y", 2)', '("y", 3)'),
    ('"aab"', '"abb"'),
    ("arange(12.0)", "arange(1.0, 13)"),
    ("reshape(3, 4)", "reshape(4, 3)"),
    ("GRID[:, 1]", "GRID[:, 2]"),
    ('"bob"', '"bea"'),
    ("2020-01-01", "2020-01-02"),
    ("default_rng(7)", "default_rng(8)"),
    ('"a+"', '"a*"'),
    ("in.txt", "on.txt"),
    ('"1.5"', '"1.50"'),
    ("LOOP = [1]", "LOOP = [1.0]"),
    ("BLUE = 2", "BLUE = 4"),
    ("Colour.RED,", "Colour.BLUE,"),
    ("sides = 3", "sides = 4"),
    ("360", "400"),
    ("degrees", "grads"),
    ("size: int = 5", "size: int = 6"),
    ("Box(8)", "Box(9)"),
    ('Pair(1, "r")', 'Pair(1, "s")'),
    ("held = 10", "held = 11"),
    ("n < 2", "n < 3"),
    ("scaler(2)", "scaler(3)"),
    ("ndigits=3", "ndigits=4"),
]
DIGESTS = """
import json, sys
from roost.mapping.fingerprint import Fingerprint
from roost.mapping.modules import Modules
for place, source in enumerate(json.load(sys.stdin)):
    exec(compile(source, f"cell {place}", "exec"))
    print(Fingerprint(f, Modules()).digest)
"""


def digests(lab, sources, seed):
    done = lab.command(sys.executable, "-c", DIGESTS, input=json.dumps(sources), env={"PYTHONHASHSEED": seed})
    return done.stdout.split()


def test_it_changes_with_all_that_is_used_and_nothing_else(here):
    assert all(SOURCE.count(old) == 1 for old, _ in EDITS)
    first, *edited = digests(here, [SOURCE, *(SOURCE.replace(*edit) for edit in EDITS)], "1")
    assert [edit for edit, digest in zip(EDITS, edited, strict=True) if digest == first] == []
    assert len(set(edited)) == len(EDITS)
    alike = [
        SOURCE,
        "\n\n" + SOURCE.replace("    used =", "    # a remark\n\n    used ="),
        SOURCE.replace("UNUSED = 0", "UNUSED = 1"),
        SOURCE + "f('u'.count('u')), fibonacci(20), Colour.RED | Colour.BLUE, repr(BOX), repr(FRAME), FRAME.n.sum()",
        SOURCE + "import cloudpickle; cloudpickle.dumps([BOX, PAIR, SLOTTED]); isinstance(1, Shape)",
    ]
    assert digests(here, alike, "2") == [first] * len(alike)


def test_what_cant_be_pickled_is_traced_to_its_variable():
    rows = (n for n in range(3))

    def helper():
        return next(rows)

    with pytest.raises(Unpicklable, match="generator") as caught:
        Fingerprint(lambda: helper(), Modules())
    assert caught.value.names == ["helper", "rows"]
