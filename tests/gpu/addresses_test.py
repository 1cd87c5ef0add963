"""Addresses as the real driver and PyTorch's allocator give them."""

import json
import sys
from pathlib import Path

import pytest

from expectations import BRANCHES_SOURCE, TORCH_BRANCHES
from harness import PROGRAMS, assert_whole, count, needs, query, record, streamcheck

pytestmark = pytest.mark.gpu
# Each allocation of memory_uses has a size of its own.
PLAIN, POOLED, PITCHED, PINNED, REGISTERED, MAPPED = 1000, 2000, 3072, 4000, 5000, 2 << 20


def buffers_of(table, condition="1"):
    """The sizes of the allocations that each row's operands point to, the source first."""
    sets = {}
    for row, size in query(f"SELECT {table}.rowid, allocations.bytes FROM {table}"
                           " JOIN operands USING (operands) JOIN allocations USING (address)"
                           f" WHERE {condition} ORDER BY 1, parameter, offset, role DESC"):
        sets.setdefault(row, []).append(size)
    return list(sets.values())


@pytest.mark.parametrize("flags", [[], ["--data"]])
def test_every_kind_of_memory_is_followed_and_no_value_is_kept(flags):
    assert record(PROGRAMS / "memory_uses", flags=flags).stdout == "sound\n"
    assert_whole()
    assert buffers_of("calls", "correlation IN (SELECT correlation FROM gpu_work)") == [
        [PLAIN], [PLAIN, POOLED], [POOLED, MAPPED], [MAPPED, PITCHED], *[[PLAIN, PINNED]] * 3,
        [PLAIN, REGISTERED]]
    assert buffers_of("graph_nodes") == [[PITCHED, PLAIN], [PLAIN, POOLED], [POOLED, PLAIN]]
    assert bytes.fromhex("5ec2e75ec2e7") not in Path("trace.sqlite").read_bytes()
    assert (count("watches") > 0) == bool(flags)
    checked = streamcheck("check", "--fail-on", "possible-race", "--format", "json")
    assert json.loads(checked.stdout)["violations"] == []


@needs("torch")
@pytest.mark.parametrize("mode", TORCH_BRANCHES)
def test_tensors_are_told_apart_in_the_caching_allocator(mode):
    record(sys.executable, BRANCHES_SOURCE, mode)
    TORCH_BRANCHES[mode]("trace.sqlite")
