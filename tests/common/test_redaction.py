import json
import shlex
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.common.redaction import MASK, Redactor
from roost.runner.work.logs import HEAD, TAIL, Log

secrets = st.text("ABCDEFGH", min_size=6, max_size=80)


def shown(masked):
    return masked.replace(MASK, b"")


@given(secrets, st.integers(0, 80), st.integers(0, 80))
def test_a_log_shows_nothing_of_a_secret_wherever_it_is_cut(secret, in_head, in_tail):
    secret = secret.encode()
    log = Log()
    for chunk in (b"." * (HEAD - in_head), secret[:3], secret[3:], b"." * 500, secret, b"." * (TAIL - in_tail)):
        log.add(chunk)
    content = log.content(Redactor([secret.decode()]))
    assert b"dropped here" in content and not set(shown(content)) & set(secret)


@given(secrets, st.integers(0, 80))
def test_nor_does_a_log_that_is_still_being_written(secret, printed):
    assert shown(Log(b"... " + secret[:printed].encode()).content(Redactor([secret]), may_be_cut=True)) == b"... "


@given(st.text("ABCDEFGH", min_size=40, max_size=80), st.integers(0, 20), st.integers(11, 20))
def test_a_piece_that_a_program_cut_out_is_hidden(secret, start, length):
    assert shown(Redactor([secret]).data(f"<{secret[start : start + length]}>".encode())) == b"<>"


@pytest.mark.parametrize("escape", [repr, ascii, json.dumps, shlex.quote, quote_plus, lambda text: repr(text.encode())])
def test_an_escaped_secret_is_hidden(escape):
    secret = "AB'C\nD\\E/É+F"
    assert not set(Redactor([secret]).text(escape(secret))) & set("ABCDEF")


def test_short_values_and_other_text_stay():
    assert Redactor(["12345", "s3cret-value"]).text("12345 s3cret value") == "12345 s3cret value"


def test_a_path_that_only_starts_alike_is_no_secret_in_a_column():
    redactor = Redactor(["/home/alice/projects/survey/data", "0123456789abcdefghijklmnopqrstuvwxyz"])
    assert not redactor.is_in("/home/alice/projects/survey/plots")
    assert redactor.is_in("/home/alice/projects/survey/data/a") and redactor.is_in("0123456789abcdefghijklm...")
