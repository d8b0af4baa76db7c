"""The example's environment on the pool, whose hosts have none of it, and whose access point has no network."""

import shutil
from pathlib import Path

import pytest

from testpool import apptainer
from tests.lab import Lab

pytestmark = pytest.mark.site(apptainer=True)

EXAMPLE = Path(__file__).parents[2] / "examples/packages"
SOFTWARE = next(line for line in (EXAMPLE / "exp.toml").read_text().splitlines() if line.startswith("software"))
MODEL = """
    import os, sys, mpmath

    def look():
        return {
            "python": sys.version_info.minor,
            "glibc": os.confstr("CS_GNU_LIBC_VERSION"),
            "copy": os.stat(mpmath.__file__).st_ino,
            "prefix": sys.prefix,
            "where": os.environ["ROOST_HOST"],
        }
"""


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("locked")) as lab:
        lab.copy_in(EXAMPLE)
        lab.roost("lock", "exp.toml", env={"XDG_CACHE_HOME": str(lab.shared)})
        yield lab


@pytest.fixture
def there(locked, there):
    there.copy_in(locked.folder)
    shutil.copytree(locked.shared / "roost/built", there.folder / "cache/roost/built")
    there.env["XDG_CACHE_HOME"] = str(there.folder / "cache")
    there.write("model.py", MODEL)
    return there


def sent(pool):
    return {host: traffic["sent"] for host, traffic in pool.traffic().items()}


def test_it_leaves_the_access_point_once_and_stays_in_cache_dir(there):
    size = next(there.folder.glob("cache/roost/built/*/environment")).stat().st_size
    there.edit(
        "[defaults]",
        '[steps.look]\neach_host = true\nrun = { call = "model.py:look" }\n[defaults]\ncache_dir = "/scratch"',
    )
    before = sent(there.pool)
    there.go()
    between = sent(there.pool)
    assert size < between["ap"] - before["ap"] < 1.5 * size
    assert there.column("predict", "primes") == ["168", "1229", "9592", "78498", "664579", "5761455", "50847534"]
    assert there.column("predict", "riemann") == ["0", "-2", "-5", "29", "88", "97", "-79"]
    first = there.rows("look")
    assert [row["python"] for row in first] == [12] * 3

    there.go("--only", "look", "--rerun", "look")
    assert there.rows("look") == first
    assert sum(sent(there.pool).values()) - sum(between.values()) < size / 20
    there.roost("clean", "exp.toml")
    assert not [path for host in there.pool.hosts for path in there.pool.disk(host).glob("scratch/*/software/*/bin")]


def test_it_works_without_python_on_old_glibc_and_is_shared_within_a_host(there):
    there.pool.hide_python("ep1")
    there.experiment(f"""
        [defaults]
        {SOFTWARE}
        run = {{ call = "model.py:look" }}

        [steps.together]
        on = "ep1"
        sweep.i = [1, 2]
        run = ['cd @SHARED@; touch $i; until [ -e 1 -a -e 2 ]; do sleep 0.1; done', {{ call = "model.py:look" }}]

        [steps.old_host]
        on = "ep2"
        condor.container_image = "{apptainer.old_host_image()}"

        [steps.old_image]
        on = "ep3"
        container = "{apptainer.old_host_image()}"
    """)
    there.go()
    assert len(set(there.column("together", "prefix"))) == 2 and len(set(there.column("together", "copy"))) == 1
    assert there.column("old_host", "glibc") == there.column("old_image", "glibc") == ["glibc 2.17"]


@pytest.mark.on_demand
@pytest.mark.site(hosts=1, config="ENABLE_CHIRP_IO = false")
def test_waves_bring_it_along_even_to_a_host_without_python(there):
    there.pool.hide_python("ep1")
    there.experiment(f'[steps.a]\n{SOFTWARE}\nrun = {{ call = "model.py:look" }}')
    there.go()
    assert there.column("a", "python") == ["12"]
