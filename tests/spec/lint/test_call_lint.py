import pytest

from roost.spec.lint.steps import lint
from roost.spec.points.sweep import sweep_points

CALL = 'run = { call = "m.py:train" }\n'
SWEEP = "sweep.learning_rate = [1, 2]\n"


@pytest.mark.parametrize(
    ("function", "keys", "words"),
    [
        ("def train(lr=0.1): pass", CALL + SWEEP, "meant for lr"),
        ("def train(): pass", CALL + SWEEP, "no call takes learning_rate"),
        ("def train(lr=0.1): pass", CALL + 'table = "t.csv"', "meant for lr"),
        ("def train(lr=0.1): pass", SWEEP + 'run = ["true", { call = "m.py:train" }]', "meant for lr"),
        ("def train(): pass", SWEEP + 'run = ["true", { call = "m.py:train" }]', None),
        ("def train(*, learning_rate): pass", CALL + SWEEP, None),
        ("def train(**parameters): pass", CALL + SWEEP, None),
        ("@wrapped\ndef train(lr=0.1): pass", CALL + SWEEP, None),
        ("def train(lr=0.1): pass", CALL + SWEEP + 'env.RATE = "$learning_rate"', None),
        ("def train(depth=3): pass", CALL + 'table = "t.csv"', None),
        ("def train(", CALL + SWEEP, None),
    ],
)
def test_a_parameter_that_no_call_takes(folder, function, keys, words):
    folder.write("m.py", function)
    folder.write("t.csv", "learning_rate,note\n1,a\n")
    spec, step = folder.step(keys)
    found = lint(spec, step, *sweep_points(spec, step, folder.results))
    assert [words in warning for warning in found] == [True] if words else not found


@pytest.mark.parametrize(
    ("first_line", "keys", "is_doubtful"),
    [
        ("liver", CALL + 'table = "t.txt"', True),
        ("liver", """run = 'echo "$sample"'\ntable = "t.txt"\n""" + SWEEP, True),
        ("sample", CALL + 'table = "t.txt"', False),
        ("liver", CALL + 'table = { file = "t.txt", names = ["sample"] }', False),
        ("liver", CALL + 'table = { file = "t.txt", header = 1 }', False),
        ("organ", 'run = "./reads-its-environment"\ntable = "t.txt"', False),
        ("organ", 'run = ". ./find-sample.sh; echo $sample"\ntable = "t.txt"', False),
    ],
)
def test_a_list_of_words_does_not_lose_its_first_in_silence(folder, first_line, keys, is_doubtful):
    folder.write("m.py", "def train(sample='all'): pass")
    folder.write("t.txt", f"{first_line}\nlung\nbrain\n")
    spec, step = folder.step(keys)
    found = lint(spec, step, *sweep_points(spec, step, folder.results))
    assert any('table = { file = "t.txt", names = ["sample"] }' in warning for warning in found) == is_doubtful
