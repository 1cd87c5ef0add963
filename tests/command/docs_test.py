"""Reports shown in the docs are real output. STREAMCHECK_UPDATE_DOCS=1 writes them anew."""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness import FIXTURES, TESTS, fixture, query, streamcheck

PROJECT = TESTS.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
SHOWN = re.compile(r"```console\n\$ streamcheck (.*?)\n.*?```", re.DOTALL)


def rerun(block):
    arguments = shlex.split(block[1])
    for word in arguments:
        for stored in FIXTURES.glob(f"*/{word}.gz"):
            fixture(f"{stored.parent.name}/{Path(word).stem}")
    output = streamcheck(*arguments, status=None, env={**os.environ, "LC_ALL": "C.UTF-8"}).stdout
    assert output
    return f"```console\n$ streamcheck {block[1]}\n{output}```"


def anchors(page):
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_real_output_and_links_to_what_exists(page):
    text = page.read_text()
    assert len(SHOWN.findall(text)) == text.count("```console")
    real = SHOWN.sub(rerun, text)
    if os.environ.get("STREAMCHECK_UPDATE_DOCS"):
        page.write_text(text := real)
    assert text == real
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_example_queries_run():
    trace = fixture("format-1/train_loop")
    queries = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/trace-format.md").read_text(),
                         re.DOTALL)
    assert len(queries) >= 3
    for sql in queries:
        assert query(sql, trace), sql
