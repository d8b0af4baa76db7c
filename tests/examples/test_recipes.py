"""The recipes for containers and GPUs, as the manual has them but for the image, which no test can pull."""

import re

import pytest

from testpool import apptainer
from testpool.layout import FILES
from tests.examples.test_manual import blocks

GPUS = """\
DetectedGPUs="GPU-aaaaaaaa, GPU-bbbbbbbb"
GPU_aaaaaaaa=[ id="GPU-aaaaaaaa"; GlobalMemoryMb=8000; ]
GPU_bbbbbbbb=[ id="GPU-bbbbbbbb"; GlobalMemoryMb=24000; ]
"""
SITE = f"""
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {FILES}/gpus
ENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES
NUM_CPUS = 6
MEMORY = 24000
"""


@pytest.mark.on_demand
@pytest.mark.site(hosts=1, apptainer=True, config=SITE, files={"gpus": GPUS})
def test_the_recipes_for_containers_and_gpus(there):
    recipes = "\n".join(each.text for each in blocks("recipes") if each.section in ("Containers", "GPUs"))
    apptainer.make_image(there.folder / "python.sif", ["bash", "sh"], python=True)
    there.write("render.py", "import shutil, sys\nshutil.copy('/etc/image', sys.argv[2])")
    there.write("model.py", "import os\ndef train():\n    return {'gpu': os.environ['CUDA_VISIBLE_DEVICES']}")
    there.experiment(re.sub(r'"docker://.*"', '"python.sif"', recipes))
    there.go("--limit", "3")
    for step in ("render", "render-by-site"):
        assert [path.read_text() for path in there.results.glob(f"{step}/*/frame.png")] == ["python.sif\n"] * 3
    assert [row["gpu"] for row in there.rows("train")] == ["GPU-bbbbbbbb"] * 3
