import os
import re
import subprocess
import tomllib
from importlib import resources
from pathlib import Path

import jsonschema
import pytest

from roost.common.values import texts_in
from roost.spec.keys.schema import STAGE_KEYS, STEP_KEYS, json_schema
from roost.spec.lint.steps import lint
from roost.spec.points.sweep import sweep_points

TEMPLATE = resources.files("roost.spec").joinpath("template.toml").read_text()
REFERENCE = (Path(__file__).parents[3] / "docs/experiment-file.md").read_text()


def test_the_schema_is_valid_and_describes_every_key():
    schema = json_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    step = schema["properties"]["steps"]["additionalProperties"]["properties"]
    assert step.keys() == STEP_KEYS.keys()
    assert all(key["description"] for key in [*schema["properties"].values(), *step.values()])


@pytest.mark.parametrize(
    "keys",
    ["memroy = '1GB'", "cpus = 0", "run = { name = 'x' }", "sweep.x = 3", "best = { keep = 1 }", "columns = 'score'"],
)
def test_the_schema_refuses_bad_shapes(keys):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(f"[steps.a]\n{keys}"), json_schema())


def test_the_template_is_clean_and_its_command_works(folder):
    jsonschema.validate(tomllib.loads(TEMPLATE), json_schema())
    spec = folder.load(TEMPLATE)
    for step in spec.steps.values():
        assert lint(spec, step, *sweep_points(spec, step, folder.results)) == []
    throw = spec.steps["throw"]
    point = sweep_points(spec, throw, folder.results).points[2]
    variables = {"PATH": os.environ["PATH"], "gravity": "10", **texts_in(point)}
    printed = subprocess.check_output(["bash", "-euc", throw.stages[0].shell], env=variables, text=True)
    assert [float(number) for number in printed.split()] == pytest.approx([10, 2**0.5], rel=1e-4)


def test_the_reference_names_every_key():
    for key in [*json_schema()["properties"], *STEP_KEYS, *STAGE_KEYS]:
        assert re.search(rf"`\[?{key}\b", REFERENCE), key


@pytest.mark.parametrize("text", re.findall(r"```toml\n(.*?)```", REFERENCE, re.DOTALL), ids=lambda text: text[:20])
def test_the_references_examples_load(folder, text):
    jsonschema.validate(tomllib.loads(text), json_schema())
    assert folder.load(text).steps
