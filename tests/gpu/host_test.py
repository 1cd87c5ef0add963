"""What samples tell of a PyTorch program."""

import sys

import pytest

from harness import TESTS, finding, marked, needs, place, record, report

pytestmark = pytest.mark.gpu
SOURCE = TESTS / "gpu/torch_chores.py"


@needs("torch")
@pytest.mark.parametrize("name, mark, words", [
    ("no-workers", "loader", "no workers"), ("few-workers", "loader", "too few"),
    ("slow-workers", "loader", "too slow"), ("checkpoint", "checkpoint", "async_save"),
    ("compile", "compile", "recompiles")])
def test_a_chore_has_its_line_and_its_fix(name, mark, words):
    record(sys.executable, SOURCE, name)
    found = finding(report(), "host-work")
    assert place(found["sites"][0]) == marked(SOURCE, mark)
    assert words in found["evidence"] + found["fix"]
    assert ("decode_jpeg" in found["headline"]) == (mark == "loader")
