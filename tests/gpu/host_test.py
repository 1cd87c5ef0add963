"""What samples tell of a PyTorch program."""

import sys

import pytest

from harness import TESTS, marked, needs, place, record, report

pytestmark = pytest.mark.gpu
SOURCE = TESTS / "gpu/torch_chores.py"


@needs("torch")
@pytest.mark.parametrize("name, mark, words", [
    ("no-workers", "loader", "no workers"), ("few-workers", "loader", "too few"),
    ("slow-workers", "loader", "too slow"), ("checkpoint", "checkpoint", "async_save"),
    ("compile", "compile", "recompiles")])
def test_a_chore_has_its_line_and_its_fix(name, mark, words):
    record(sys.executable, SOURCE, name)
    # What makes the program compile again can cost more than the compiling.
    (found,) = [one for one in report()["findings"] if one["cause"] == "host-work"
                and not one["paid_once"] and words in one["evidence"] + one["fix"]]
    assert place(found["sites"][0]) == marked(SOURCE, mark)
    assert ("decode_jpeg" in found["headline"]) == (mark == "loader")
