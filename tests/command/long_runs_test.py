"""Runs that are too long to hold, under a cap on memory."""

import json
import resource
from pathlib import Path

import pytest

from harness import ROOT, execute, streamcheck, words

# A sanitizer reserves terabytes.
pytestmark = pytest.mark.of_the_build
KERNELS = 2_000_000
# Read whole, that run needs 700 MB.
CAP = 500 << 20


def capped(*arguments, **options):
    return streamcheck(*arguments, env={"MALLOC_ARENA_MAX": "1"}, **options,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)))


def test_every_command_answers_or_says_how_to_narrow_the_window():
    execute(ROOT / "libexec/streamcheck/bench/make_trace", "plain", KERNELS, "long.sqlite")
    result = json.loads(capped("report", "--why-serialized", "--format=json", "long.sqlite").stdout)
    assert result["folded"] and result["devices"][0]["kernels"] == KERNELS
    assert result["findings"][0]["cause"] == "host-sync"
    assert result["findings"][0]["calls"] == pytest.approx(KERNELS / 16, rel=0.01)

    assert "stand for the rest" in words(capped("report", "--why-serialized", "long.sqlite").stdout)
    assert "max-gain" in capped("check", "long.sqlite", status=1).stdout
    compared = json.loads(capped("diff", "--format=json", "long.sqlite", "long.sqlite").stdout)
    assert (compared["gained_ns"], compared["after"]["window_ns"]) == (0, result["window_ns"])
    capped("report", "-o", "page.html", "long.sqlite")
    assert "joins stretches" in Path("page.html").read_text()

    for command in ["report", "--why-serialized", "--exact"], ["why", "--kernel=kernel"]:
        said = words(capped(*command, "long.sqlite", status=2).stderr)
        assert "at least 2,000,000 operations" in said and "--from and --to" in said
        assert "kernel" in capped(*command, "--from=5s", "--to=5.1s", "long.sqlite").stdout
    Path("long.sqlite").unlink()
