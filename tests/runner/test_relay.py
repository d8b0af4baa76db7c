import hashlib
import itertools
import os
import random
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from roost.runner.supply import wire as module
from roost.runner.supply.cache import Cache
from roost.runner.supply.relay import BlobRequest, Relay
from roost.steward.mail.keys import make_pem
from tests.lab import eventually

HERE = "127.0.0.1"
PEM = make_pem()
BLOBS = {hashlib.sha256(data).hexdigest(): data for data in map(random.Random(0).randbytes, [300_000] * 12)}
DIGESTS = list(BLOBS)
SIZES = {digest: len(data) for digest, data in BLOBS.items()}
TOTAL = sum(SIZES.values())


class Runner:
    def __init__(self, relay, cache, address):
        self.relay, self.cache = relay, cache
        self.address = (address, relay.port)
        self.fetched = []  # from the origin
        self.relayed = []  # the sizes of what came from peers

    def obtain(self, digests=DIGESTS, before=lambda digest: None, grace=0):
        def origin(digest):
            before(digest)
            self.fetched.append(digest)
            return BLOBS[digest]

        sizes = {digest: SIZES[digest] for digest in digests}
        self.relay.obtain(self.cache, BlobRequest(sizes, origin, self.relayed.append, time.monotonic() + grace))
        self.fetched.sort(key=DIGESTS.index)  # a few are asked for at once
        assert all(Path(self.cache.held_folder, digest).read_bytes() == BLOBS[digest] for digest in digests)
        return self


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def runner(tmp_path, stack):
    addresses = (f"127.0.0.{number}" for number in itertools.count(2))

    def make(*peers, pem=PEM, host=None, beside=None):
        address = beside.address[0] if beside else next(addresses)
        cache = stack.enter_context(closing(Cache(str(tmp_path / (host or os.urandom(4).hex())), None)))
        relay = stack.enter_context(closing(Relay(pem, str(tmp_path), address)))
        relay.share(cache)
        relay.set_peers([getattr(peer, "address", peer) for peer in peers])
        return Runner(relay, cache, address)

    return make


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(module, "PERIOD", 0.4)
    monkeypatch.setattr(module, "SILENCE", 2.0)


@pytest.fixture
def cable(stack):
    """A way to a runner that slows its replies to a rate, or stops carrying them after some bytes."""

    def make(runner, rate=float("inf"), stall_after=float("inf")):
        listener = stack.enter_context(socket.create_server((HERE, 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)

        def carry(source, sink, rate, left):
            with suppress(OSError):
                while left > 0 and (data := source.recv(16384)):
                    time.sleep(len(data) / rate)
                    sink.sendall(data)
                    left -= len(data)

        def accept():
            with suppress(OSError):
                while True:
                    near = stack.enter_context(listener.accept()[0])
                    far = stack.enter_context(socket.create_connection(runner.address))
                    for way in (near, far, float("inf"), float("inf")), (far, near, rate, stall_after):
                        threading.Thread(target=carry, args=way, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()

    return make


def chain(runner, first, length, reach=3):
    runners = [first]
    for _ in range(length):
        runners.append(runner(*runners[::-1][:reach]))
    for each in runners:
        each.relay.expect(DIGESTS)
    return runners


def together(runners, **options):
    with ThreadPoolExecutor(len(runners)) as pool:
        list(pool.map(lambda runner: runner.obtain(**options), runners))
    return [len(runner.fetched) for runner in runners]


def test_a_chain_forwards_blobs_while_later_ones_are_to_come(runner, tmp_path):
    runners = chain(runner, runner(), 5)

    def hold_back_the_last(digest):
        while digest == DIGESTS[-1] and DIGESTS[-2] not in runners[-1].cache:
            time.sleep(0.005)

    assert together(runners, before=hold_back_the_last) == [12, 0, 0, 0, 0, 0]
    assert [sum(each.relayed) for each in runners] == [0] + [TOTAL] * 5
    assert runner(runners[-1]).obtain().fetched == []  # a late joiner
    assert not list(tmp_path.glob("*.pem"))


def test_runners_that_share_a_cache_fetch_once(runner):
    first = runner(host="one")
    second = runner(first, host="one")
    assert sum(together([second, first, runner(host="one")])) == 12
    warm = runner(first, host="one").obtain()
    assert (warm.fetched, sum(warm.relayed)) == ([], 0)


def inodes(runner):
    return {Path(runner.cache.held_folder, digest).stat().st_ino for digest in DIGESTS}


def test_runners_on_one_host_share_the_files_of_their_blobs(runner):
    first = runner()
    second = runner(first, beside=first)
    first.relay.expect(DIGESTS)
    assert together([second, first]) == [0, 12]
    assert inodes(first) == inodes(second)
    first.cache.close()
    assert runner(second).obtain().fetched == []


def test_a_blob_that_comes_just_as_a_neighbour_asks_for_it_is_shared_too(runner):
    first = runner().obtain()
    path_of, asked = first.cache.path_of, itertools.count()
    first.cache.path_of = lambda digest: path_of(digest) if next(asked) else None
    first.relay.expect(DIGESTS)
    assert inodes(runner(first, beside=first).obtain()) == inodes(first)


def test_blobs_are_sent_where_a_neighbours_files_are_out_of_reach(runner):
    first = runner().obtain()
    first.cache.path_of = lambda digest: f"/proc/self/absent/{digest}"
    second = runner(first, beside=first).obtain()
    assert (second.fetched, sum(second.relayed)) == ([], TOTAL)
    assert inodes(first).isdisjoint(inodes(second))


def test_a_blob_altered_beside_a_runner_is_the_only_one_lost(runner):
    holder = runner().obtain()
    Path(holder.cache.held_folder, DIGESTS[4]).write_bytes(b"altered")
    assert runner(holder, beside=holder).obtain().fetched == [DIGESTS[4]]


def test_the_origin_is_asked_for_later_blobs_while_one_is_stored(runner):
    blobs = {hashlib.sha256(data).hexdigest(): data for data in (b"%8d" % number for number in range(30))}
    digests, asked = list(blobs), []

    def origin(digest):
        asked.append(digest)
        return blobs[digest]

    def on_verified(digest, data):
        assert data == blobs[digest]
        assert len(asked) <= digests.index(digest) + 4, "memory stays flat"
        if digest == digests[10]:
            eventually(lambda: digests[12] in asked)

    first = runner()
    first.relay._origin_rate, first.relay._origin_measured = 1e8, time.monotonic()
    first.relay.obtain(first.cache, BlobRequest(dict.fromkeys(blobs, 8), origin, int, 0, on_verified))
    assert sorted(asked) == sorted(digests)


def test_a_peer_is_given_time_to_learn_what_it_needs(runner):
    first = runner()
    second = runner(first)
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(second.obtain, grace=30)
        time.sleep(0.1)
        first.obtain()
        assert early.result().fetched == []


def test_a_neighbour_that_learns_late_is_still_preferred_to_another_host(runner):
    afar = runner().obtain()
    first = runner(afar)
    second = runner(first, afar, beside=first)
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(second.obtain, grace=30)
        time.sleep(0.3)
        first.obtain()
        assert inodes(early.result()) == inodes(first)


def test_a_slow_neighbour_is_kept_so_that_a_host_gets_one_copy(runner, hasty, monkeypatch):
    monkeypatch.setattr(module, "LONG_HAUL", 0)  # as with gigabytes to go
    first, link = runner(), threading.Lock()
    second = runner(first, runner().obtain(), beside=first)
    first.relay.expect(DIGESTS)

    def slowly(_):
        with link:
            time.sleep(0.3)

    assert together([second, first], before=slowly) == [0, 12]
    assert inodes(second) == inodes(first)


def test_a_peer_that_never_learns_is_not_waited_for_beyond_that_time(runner):
    assert runner(runner()).obtain(grace=0.1).fetched == DIGESTS


def test_each_blob_comes_from_whoever_has_it_and_is_held_once(runner):
    taker = runner(runner().obtain(DIGESTS[0::3]), runner().obtain(DIGESTS[1::3]))
    assert taker.obtain(DIGESTS * 2).fetched == DIGESTS[2::3]
    for digest in DIGESTS:
        taker.cache.release(digest)
    assert os.listdir(taker.cache.held_folder) == []


def test_more_blobs_than_a_request_holds(runner):
    blobs = {hashlib.sha256(b"x" * size).hexdigest(): b"x" * size for size in range(600)}
    first = runner()
    sizes = {digest: len(data) for digest, data in blobs.items()}
    first.relay.obtain(first.cache, BlobRequest(sizes, blobs.__getitem__, first.relayed.append))
    second = runner(first)
    second.relay.obtain(second.cache, BlobRequest(sizes, {}.__getitem__, second.relayed.append))
    assert {digest: second.cache.read(digest) for digest in blobs} == blobs


def test_a_failing_origin_leaves_nothing_held_or_promised(runner):
    def fail(digest):
        if digest in DIGESTS[5:]:
            raise ConnectionError

    first = runner()
    with pytest.raises(ConnectionError):
        first.obtain(before=fail)
    assert os.listdir(first.cache.held_folder) == []
    assert runner(first).obtain().fetched == DIGESTS[5:]


def test_another_runs_runner_gets_nothing(runner):
    stranger = runner(runner().obtain(), pem=make_pem()).obtain()
    assert (sum(stranger.relayed), stranger.fetched) == (0, DIGESTS)


@pytest.mark.parametrize("certificate", [False, True])
def test_a_caller_that_trusts_anyone_is_still_refused(runner, tmp_path, certificate):
    holder = runner().obtain()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        (tmp_path / "other").write_text(make_pem())
        context.load_cert_chain(tmp_path / "other")
    with suppress(OSError), context.wrap_socket(socket.create_connection(holder.address)) as link:
        link.sendall(b"G\0\0\0\1" + bytes.fromhex(DIGESTS[0]))
        assert link.recv(100) == b""
    assert runner(holder).obtain().fetched == []


def test_silent_callers_are_few_and_soon_dropped(runner, stack, hasty, monkeypatch):
    monkeypatch.setattr(module, "MAX_CONNECTIONS", 3)
    holder = runner().obtain()
    callers = [stack.enter_context(socket.create_connection(holder.address, 30)) for _ in range(10)]
    assert callers[-1].recv(1) == b""
    assert len(holder.relay._server._links) <= 3
    assert [caller.recv(1) for caller in callers] == [b""] * 10
    assert runner(holder).obtain().fetched == []


def test_dead_and_firewalled_peers_are_tried_once(runner, stack, hasty):
    dead = runner()
    dead.relay.close()
    deaf = stack.enter_context(socket.create_server((HERE, 0)))
    taker = runner(dead, deaf.getsockname(), runner().obtain())
    for digest in DIGESTS:
        taker.obtain([digest])
    assert taker.fetched == []
    deaf.setblocking(False)
    deaf.accept()[0].close()
    with pytest.raises(BlockingIOError):
        deaf.accept()


def test_a_corrupt_peer_is_left(runner):
    liar, reads = runner().obtain(), []
    liar.cache.read = lambda digest: reads.append(digest) or b"wrong"
    taker = runner(liar, runner().obtain()).obtain(DIGESTS[:1]).obtain()
    assert (reads, taker.fetched, sum(taker.relayed)) == (DIGESTS[:1], [], TOTAL)


def test_a_blob_altered_on_a_peer_is_the_only_one_lost(runner):
    holder = runner().obtain()
    Path(holder.cache.held_folder, DIGESTS[4]).write_bytes(b"altered")
    assert runner(holder).obtain().fetched == [DIGESTS[4]]


@pytest.mark.parametrize("fault", [{"rate": 100_000}, {"stall_after": 400_000}], ids=["slow", "stalled"])
@pytest.mark.parametrize("spare", [True, False])
def test_only_the_runner_next_to_a_bad_peer_goes_round_it(runner, cable, hasty, fault, spare):
    bad = cable(runner().obtain(), **fault)
    runners = chain(runner, runner(bad, runner().obtain()) if spare else runner(bad), 3)
    first, *behind = together(runners)
    assert behind == [0, 0, 0]
    assert first == 0 if spare else first >= 8


def test_a_peer_that_never_fetches_what_it_expects(runner, hasty):
    _, *runners = chain(runner, runner(), 3)
    assert together(runners) == [12, 0, 0]


def test_a_peer_that_leaves_halfway(runner):
    head, *runners = chain(runner, runner(), 3)
    head.obtain(DIGESTS[:6])
    with ThreadPoolExecutor(1) as pool:
        fetched = pool.submit(together, runners)
        while DIGESTS[5] not in runners[-1].cache:
            time.sleep(0.005)
        head.relay.close()
        assert fetched.result() == [6, 0, 0]


def test_peers_waiting_on_a_slow_origin_are_kept(runner, hasty):
    link = threading.Lock()

    def slowly(_):
        with link:
            time.sleep(0.3)

    head, second, *behind = together(chain(runner, runner(), 4), before=slowly)
    assert head == 12
    assert second <= 3  # a trial
    assert behind == [0, 0, 0]


def test_closing_ends_a_wait(runner, hasty):
    _, waiter = chain(runner, runner(), 1)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.obtain, before=lambda _: time.sleep(0.1))
        time.sleep(0.05)
        waiter.relay.close()
        with pytest.raises(ConnectionAbortedError):
            waiting.result()
