"""Large inputs and outputs arrive whole, are read and copied no more than need be, and hold nothing else up."""

import os
import random
import threading
import zlib
from contextlib import suppress

import pytest

from roost.common.manifest import BLOB_SIZE, LARGE_FILE, file_digest
from roost.store.journal import replay
from roost.store.layout import Layout
from tests.lab import eventually

MB = 1 << 20
# A repeated block, and a short last one.
DATA = random.Random(0).randbytes(LARGE_FILE) + bytes(2 * BLOB_SIZE) + b"end"
CRC = "python3 -c 'import sys, zlib; print(zlib.crc32(sys.stdin.buffer.read()))'"


def write_sparse(lab, size):
    """No two of its blocks are the same."""
    with lab.write("data", b"").open("wb") as file:
        for start in range(0, size, BLOB_SIZE):
            file.seek(start)
            file.write(b"%d" % start)
        file.truncate(size)


def test_tasks_that_alter_a_large_input_affect_nobody_and_large_outputs_come_home(lab):
    lab.write("data", DATA)
    lab.write("twin", DATA)
    lab.write("queue.py", "raise SystemExit('not the standard one')")
    lab.write("use.py", "import os\ndef size(i):\n    os.rename('data', 'gone')\n    return os.path.getsize('gone')")
    lab.experiment(f"""
        [steps.alter]
        sweep.i = {{ from = 1, to = 8 }}
        inputs = ["data", "twin"]
        run = '''
            cmp data twin; {CRC} < data
            touch -r data date; echo "$i" | dd of=data bs=1 seek=5000000 conv=notrunc status=none; touch -r date data
            [ "$i" = 1 ] || : > twin'''
        columns = ["crc"]

        [steps.make]
        inputs = ["data"]
        run = "cat data > moved; cat data > linked; ln linked other"
        outputs = ["moved", "linked"]

        [steps.reused]
        sweep.i = {{ from = 1, to = 3 }}
        inputs = ["data", "queue.py", "use.py"]
        run = {{ call = "use.py:size", reuse = true }}
    """)
    lab.go()
    assert lab.column("alter", "crc") == [str(zlib.crc32(DATA))] * 8
    assert lab.column("reused", "value") == [str(len(DATA))] * 3
    assert (lab.folder / "data").read_bytes() == DATA
    (result,) = replay(Layout(lab.results).step("make").journal).results.values()
    for output in result.outputs:
        assert (lab.results / "make" / output.path).read_bytes() == DATA
        assert output.digest == file_digest(str(lab.folder / "data"))
    assert len(result.outputs) == 2


def test_there_is_a_copy_for_each_running_task_and_one_for_each_host(lab):
    width = 6 if lab.pool else 2
    lab.write("data", data := random.Random(1).randbytes(LARGE_FILE))
    lab.experiment(
        """
        [steps.a]
        sweep.i = { from = 1, to = 12 }
        inputs = ["data"]
        run = 'test -s data; stat -c %i data; @TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done'
        columns = ["copy"]
        @CACHE@
    """.replace("@CACHE@", 'cache_dir = "/scratch"' if lab.pool else "")
    )
    process = lab.start()
    eventually((lab.results / ".roost/run.json").exists)
    os.truncate(lab.folder / "data", 0)  # which waits for the next run
    eventually(lambda: len(lab.tally()) == width)
    for folder in map(lab.pool.execute_dir, lab.pool.hosts) if lab.pool else [lab.scratch]:
        assert bytes_in(folder) == 2 * len(data)
    if lab.pool:
        assert [bytes_in(lab.pool.disk(host) / "scratch") for host in lab.pool.hosts] == [len(data)] * 3
    (lab.shared / "open").touch()
    lab.finish(process)
    assert len(set(lab.column("a", "copy"))) <= width


def bytes_in(top):
    """Of whole blobs and files made of them, however many links each has."""
    sizes = {}
    for folder, _, names in os.walk(top):
        for name in names:
            with suppress(FileNotFoundError):
                found = os.lstat(f"{folder}/{name}")
                sizes[found.st_ino] = found.st_size
    return sum(size for size in sizes.values() if size % BLOB_SIZE == 0)


def test_a_local_output_is_moved_and_not_copied(here):
    here.experiment(f"""
        [steps.a]
        run = "head -c {LARGE_FILE} /dev/urandom > out; stat -c %i out"
        columns = ["inode"]
        outputs = ["out"]
    """)
    here.go()
    assert here.column("a", "inode") == [str((here.results / "a/out").stat().st_ino)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can choose any group")
def test_a_local_output_gets_the_group_of_a_shared_folder(here):
    os.chown(here.folder, -1, 4321)
    here.folder.chmod(0o2775)
    here.experiment(f'[steps.a]\nrun = "head -c {LARGE_FILE} /dev/zero > out"\noutputs = ["out"]')
    here.go()
    assert (here.results / "a/out").stat().st_gid == 4321
    assert (here.results / "a/out").read_bytes() == bytes(LARGE_FILE)


def test_memory_stays_flat(lab):
    """No process of roost's, on either side, grows to the size of the file that passes through it."""
    write_sparse(lab, 160 * MB)
    lab.experiment("""
        [steps.a]
        sweep.i = [1]
        inputs = ["data"]
        run = "mv data out"
        outputs = ["out"]
        [steps.b]
        after = ["a"]
        run = '@TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done'
    """)
    process = lab.start()
    eventually(lab.tally)
    if lab.pool:
        pids = [each.pid for host in ("ap", *lab.pool.hosts) for each in lab.pool.processes(host)]
    else:
        pids = [process.pid, *lab.processes()]
    assert 10 * MB < max(map(peak_of, pids)) < 110 * MB
    (lab.shared / "open").touch()
    lab.finish(process)
    assert file_digest(str(lab.results / "a/i=1/out")) == file_digest(str(lab.folder / "data"))


def peak_of(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return sum(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    except (FileNotFoundError, ProcessLookupError):
        return 0


def test_a_rerun_reads_a_large_input_only_if_it_has_changed(lab):
    def bytes_read_by_a_run():
        script = 'roost "$@" > /dev/null && head -n 1 /proc/$$/io'
        return int(lab.command("sh", "-c", script, "sh", *lab.start_words, "exp.toml").stdout.split()[1])

    lab.experiment('[steps.a]\ninputs = ["data"]\nrun = "head -c 1 data"\ncolumns = ["first"]')
    write_sparse(lab, size := 64 * MB)
    assert bytes_read_by_a_run() > size > bytes_read_by_a_run()
    before = (lab.folder / "data").stat()
    with (lab.folder / "data").open("r+b") as file:
        file.write(b"7")
    os.utime(lab.folder / "data", ns=(before.st_atime_ns, before.st_mtime_ns))
    lab.go()
    assert lab.column("a", "first") == ["7"]


def test_an_input_that_is_being_written_fails_its_step_by_name(lab):
    def scribble():
        with (lab.folder / "data").open("r+b", buffering=0) as file:
            while not stop.wait(0.001):
                os.pwrite(file.fileno(), os.urandom(8), 0)

    lab.experiment('[steps.reader]\ninputs = ["data"]\nrun = "true"')
    write_sparse(lab, 64 * MB)
    stop = threading.Event()
    (writer := threading.Thread(target=scribble)).start()
    try:  # a run may be lucky, if the writer is kept waiting for a core
        done = eventually(lambda: (done := lab.finish(lab.start(), expect=None)).returncode and done)
    finally:
        stop.set()
        writer.join()
    assert f"reader: its input {lab.folder}/data changed while it was being read" in done.text


@pytest.mark.site(hosts=1, rate="100mbit")
def test_reports_get_through_while_a_large_input_comes_by_a_line(there):
    def fetched():
        return there.status("a").get("traffic", {}).get("from_submit", 0)

    write_sparse(there, size := 400 * MB)
    there.experiment('[steps.a]\ninputs = ["data"]\nrun = "true"')
    there.roost("submit", "exp.toml", env={"ROOST_PATIENCE": "0.5"})
    eventually(lambda: any("programs.line" in each.command for each in there.pool.processes("ap")))
    before = fetched()
    assert eventually(lambda: (now := fetched()) > before and now) < size
    there.roost("cancel", "exp.toml")
    there.assert_tidy()
    eventually(lambda: not there.pool.processes("ap"))
