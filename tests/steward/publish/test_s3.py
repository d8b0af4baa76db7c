"""`publish` to a real S3 server: SeaweedFS, in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.examples.test_manual import blocks
from tests.lab import eventually

pytestmark = pytest.mark.system

KEYS = {"AWS_ACCESS_KEY_ID": "AKIAOFTHELAB", "AWS_SECRET_ACCESS_KEY": "correct/horse+battery"}
ENDPOINT = "http://127.0.0.1:8333"
SETTINGS = {"AWS_ENDPOINT_URL": ENDPOINT, "AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"}
MASTER = "-master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=64"
FLAGS = f"-ip=127.0.0.1 -dir=. {MASTER} -s3 -s3.config=users.json"
TRY = "import s3fs; s = s3fs.S3FileSystem(); s.makedirs('lab', True); s.pipe('lab/ready', b'x')"
LIST = """
import hashlib, json, s3fs, sys
store = s3fs.S3FileSystem()
print(json.dumps({path: hashlib.sha256(store.cat_file(path)).hexdigest() for path in store.find(sys.argv[1])}))
"""


@pytest.fixture(scope="module")
def beside_server(tmp_path_factory):
    """The words that run a command where it can reach the server, which has a bucket named lab."""
    weed = os.environ.get("ROOST_WEED") or shutil.which("weed")
    assert weed, "set ROOST_WEED to SeaweedFS's program"
    folder = tmp_path_factory.mktemp("s3")
    credentials = dict(zip(("accessKey", "secretKey"), KEYS.values(), strict=True))
    user = {"name": "ann", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    (folder / "weed").touch()
    # It gets a /tmp of its own, as it makes sockets there under fixed names.
    isolate = 'ip link set lo up && mount --bind "$0" weed && mount --rbind . /tmp && cd /tmp'
    serve = ["unshare", "--net", "--mount", "sh", "-c", f"{isolate} && exec ./weed server {FLAGS} > log 2>&1", weed]
    with subprocess.Popen(serve, cwd=folder) as server:
        try:
            log = folder / "log"
            eventually(lambda: server.poll() is not None or (log.exists() and "S3 API Server" in log.read_text()))
            assert server.poll() is None, log.read_text()
            words = ["nsenter", "--net", "--target", str(server.pid)]
            make = [*words, sys.executable, "-c", TRY]
            eventually(lambda: subprocess.run(make, env={**os.environ, **KEYS, **SETTINGS}).returncode == 0)
            yield words
        finally:
            server.kill()


def test_the_manuals_recipe(here, beside_server):
    def stored():
        """The rest of the bucket has what the other test and the wait for the server have left."""
        return json.loads(here.command(*beside_server, sys.executable, "-c", LIST, under).stdout)

    def local(under):
        sums = here.command("sh", "-c", "cd exp.results && find * -type f -exec sha256sum {} +").stdout
        return {f"{under}/{line[66:]}": line[:64] for line in sums.splitlines()}

    [recipe] = [
        block.text for block in blocks("recipes") if block.section == "Publishing to S3" and "[steps" in block.text
    ]
    [step] = tomllib.loads(recipe)["steps"].values()
    under = step["publish"].removeprefix("s3://")
    here.env |= KEYS | SETTINGS
    here.experiment(recipe)
    here.command(*beside_server, "roost", "run", "exp.toml")
    first = local(under)
    assert stored() == first and f"{under}/count/provenance.json" in first

    here.edit("[10, 100]", "[10, 1_000_000]")
    here.edit("sweep.n", 'sweep.tag = ["[a]* é"]\nsweep.n')
    here.command(*beside_server, "roost", "run", "exp.toml")
    set_aside = {
        path.replace("/count/", "/count/.superseded/"): digest for path, digest in first.items() if "=" in path
    }
    assert stored() == local(under) | set_aside and len(set_aside) == 2


FAILURES = """
import json, os, roost, sys
from roost.steward.publish import copying as publish
publish.PAUSES = ()
for number, (url, settings) in enumerate(json.load(sys.stdin)):
    usual = dict(os.environ)
    os.environ.update(settings)
    experiment = roost.Experiment({"steps": {"a": {"run": "true", "publish": url}}}, dir=f"out{number}")
    status = experiment.run()
    print(status.step("a").state, status.step("a").reused, json.dumps(status.step("a").error))
    experiment.report()
    os.environ.update(usual)
    if number == 0:
        status = experiment.run()
        print(status.step("a").state, status.step("a").reused)
"""


def test_a_failure_names_its_cause_and_no_secret(here, beside_server):
    cases = [
        ("s3://lab/other", {"AWS_SECRET_ACCESS_KEY": "sesame-is-wrong"}, "signature"),
        ("s3://lab/other", {"AWS_ACCESS_KEY_ID": "AKIAsesameUNKNOWN"}, "does not exist"),
        ("s3://lab/other", {"AWS_ACCESS_KEY_ID": "AKIAsesame\nPASTED"}, "Can't publish"),
        ("s3://lab/other", {"AWS_ENDPOINT_URL": "http://ann:sesame@127.0.0.1:8333"}, "Can't publish"),
        ("s3://ann:open%2Fsesame@lab/other?token=sesame-too", {}, "Invalid bucket name"),
    ]
    here.env |= KEYS | SETTINGS
    done = here.command(*beside_server, sys.executable, "-c", FAILURES, input=json.dumps([case[:2] for case in cases]))
    first, mended, *others = done.stdout.splitlines()
    assert mended == "done 1"
    for line, (_, _, cause) in zip([first, *others], cases, strict=True):
        assert line.startswith("failed 0 \"Can't publish") and "to s3://lab/other: " in line and cause in line
    written = [path.read_text(errors="replace") for path in here.folder.rglob("*") if path.is_file()]
    for secret in ("sesame", KEYS["AWS_SECRET_ACCESS_KEY"]):
        assert not any(secret in text for text in (done.text, *written)), done.text
