"""The command line, and what ties the project's parts together."""

import re
from pathlib import Path

import pytest

from expectations import EXAMPLE_CAUSES
from harness import TESTS, fixture, streamcheck

PROJECT = TESTS.parent
PAGES = sorted(page.stem for page in (PROJECT / "docs/causes").glob("*.md"))
LIMITS = {"gpu-full", "copy-engine-busy", "dependent-chain", "shared-gpu"}


def commands():
    return re.findall(r"^  (\w+) ", streamcheck("--help").stdout.split("Subcommands:")[1]
                      .split("Example")[0], re.MULTILINE)


def test_every_command_has_an_example_in_its_help_and_a_place_in_the_manual():
    assert {"run", "report", "explain", "demo", "doctor"} <= set(commands())
    manual = (PROJECT / "docs/commands.md").read_text()
    for command in commands():
        said = streamcheck(command, "--help").stdout
        assert f"streamcheck {command}" in said.split("Example")[1]
        assert f"## {command}" in manual
        assert [flag for flag in re.findall(r"--[a-z-]+", said.split("Example")[0])
                if flag not in re.findall(r"--[a-z-]+", manual)] == []


@pytest.mark.parametrize("name", PAGES)
def test_a_cause_has_a_page_tests_and_an_example(name):
    assert name in streamcheck("explain").stdout
    assert "When to leave it" in streamcheck("explain", name).stdout
    if name == "late-rank":  # it is of a job, and ranks_test.py has its tests and examples
        return
    if name not in LIMITS:
        stem = name.replace("-", "_")
        assert (PROJECT / f"analyzer/causes/{stem}.cpp").exists()
        assert (PROJECT / f"tests/causes/{stem}_test.cpp").exists()
    if name not in LIMITS and name != "managed-memory":  # whose page says that it has no example
        assert EXAMPLE_CAUSES.get(stem) == name, f"examples/{stem}.cu needs a line `// <- {name}`"


@pytest.mark.parametrize("arguments, reason", [
    (["reprot"], "'report'"), (["explain", "nul-stream"], "'null-stream'"),
    (["report", "--range", "wrok"], "'work'"), (["report", "--from", "soon"], "soon"),
    (["report", "--from", "2ms", "--to", "1ms"], "--to"), (["report", "--format", "xml"], "xml"),
    (["report", "-o", "null_stream.sqlite"], "overwrite"), (["report", "-o", "a/b"], "a/b"),
    (["run"], "needs a command"), (["attach", "myapp"], "not a process id"),
    (["check", "--max-gain", "200%"], "from 0 to 100"), (["why", "a", "b"], "traces: 'a', 'b'"),
    (["report", "--why-serialised"], "'--why-serialized'"),
    (["report", "--why"], "did you mean '--why-serialized'"),
    (["null_stream.sqlite", "report"], "streamcheck report null_stream.sqlite")])
def test_bad_usage_names_the_cause(arguments, reason):
    fixture("format-1/null_stream")
    done = streamcheck(*arguments, status=2)
    assert reason in done.stderr and done.stdout == ""


@pytest.mark.parametrize("command", ["report", "check", "export"])
def test_the_output_never_replaces_another_trace(command):
    other = fixture("format-1/host_sync")
    before = other.read_bytes()
    done = streamcheck(command, fixture("format-1/null_stream"), "-o", other, status=2)
    assert "overwrite" in done.stderr and other.read_bytes() == before


@pytest.mark.parametrize("arguments, start", [
    (["report", "-o", "a.html"], "<!doctype"), (["report", "-o", "a.json"], "{"),
    (["report", "--format=text", "-o", "a.json"], "null_stream on"),
    (["check", "--max-gain", "90%", "-o", "a.sarif"], '{\n  "$schema"')])
def test_the_output_s_extension_gives_the_format(arguments, start):
    streamcheck(*arguments, fixture("format-1/null_stream"))
    assert Path(arguments[-1]).read_text().lower().startswith(start)
