"""The manual's examples work, and print what it says they print."""

import argparse
import doctest
import inspect
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

import roost
from roost.cli.parser import build_parser
from tests.lab import PoolLab

ROOT = Path(__file__).parents[2]
PAGES = sorted(path.stem for path in ROOT.glob("docs/*.md"))
ON_THE_POOL = "Run it on the pool"


class Block(NamedTuple):
    section: str
    lead: str  # the line before it
    language: str
    text: str


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(name):
    text = page(name)
    for found in re.finditer(r"^```(\w+)\n(.*?)^```$", text, re.M | re.S):
        before = text[: found.start()].rstrip()
        section = before.rpartition("\n## ")[2].partition("\n")[0]
        yield Block(section, before.rpartition("\n")[2], *found.groups())


def save(lab, block):
    """A block that follows "... as `NAME`:" is that file, and one after "... to `NAME`:" is added to it."""
    if found := re.search(r"\b(as|to) `([\w.]+)`:$", block.lead):
        before = (lab.folder / found[2]).read_text() + "\n" if found[1] == "to" else ""
        lab.write(found[2], before + block.text)


def without_times(text):
    return re.sub(r", [\d. hmins]+$", "", text, flags=re.M)


def follow_the_tutorial(lab):
    checked = 0
    for block in blocks("tutorial"):
        save(lab, block)
        if block.language != "console" or (block.section == ON_THE_POOL and not lab.pool):
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block.text, re.M):
            printed = lab.command("bash", "-c", f"{command} 2>&1", expect=int("  failed  " in shown)).stdout
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            wanted = without_times(shown).replace("...\n", "...")
            assert doctest.OutputChecker().check_output(wanted, without_times(printed), flags), f"{command}\n{printed}"
            checked += 1
    assert checked == page("tutorial").partition("\0" if lab.pool else f"## {ON_THE_POOL}")[0].count("\n$ ")


def follow_the_python_page(lab):
    # The pool's users have no pandas.
    left_out = "Use the results" if lab.pool else ON_THE_POOL
    for block in blocks("python"):
        save(lab, block)
    transcript = "\n".join(b.text for b in blocks("python") if b.language == "pycon" and b.section != left_out)
    lab.write("page.txt", transcript)
    python = lab.pool.python if lab.pool else sys.executable
    report = lab.command(python, "-m", "doctest", "-v", "-o", "ELLIPSIS", "page.txt").stdout
    assert ">>> " in transcript and f"\n{transcript.count('>>> ')} passed" in report


WALKS = (follow_the_tutorial, follow_the_python_page)


@pytest.mark.parametrize("walk", WALKS)
def test_a_page_can_be_followed(here, walk):
    walk(here)


def test_the_page_on_maps_can_be_followed(here):
    here.write("page.txt", "\n".join(block.text for block in blocks("map") if block.language == "pycon"))
    assert "\n5 passed" in here.command(sys.executable, "-m", "doctest", "-v", "-o", "ELLIPSIS", "page.txt").stdout


def test_both_can_be_followed_on_the_pool(pool):
    with ThreadPoolExecutor() as threads, PoolLab(pool) as one, PoolLab(pool) as other:
        list(threads.map(lambda walk, lab: walk(lab), WALKS, (one, other)))


@pytest.mark.parametrize("name", PAGES)
def test_no_block_is_overlooked(name):
    assert 2 * len(list(blocks(name))) == page(name).count("```")


def words_of(parser):
    for action in parser._actions:
        yield from (flag for flag in action.option_strings if flag not in ("-h", "--help", "--version"))
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield inner.prog
                yield from words_of(inner)


def test_every_command_flag_and_method_is_described():
    text = page("commands") + page("datasets")
    assert [word for word in words_of(build_parser()) if not re.search(rf"[`\[ ]{word}\b", text)] == []
    methods = [name for name, _ in inspect.getmembers(roost.Experiment, inspect.isfunction) if name[0] != "_"]
    assert [name for name in methods if f"`{name}(" not in page("python")] == []


def test_links_lead_somewhere():
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists(), f"{path}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], path
