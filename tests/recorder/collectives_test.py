"""What NCCL says through NVTX, from a program that says the same."""

import os
import shutil
import time

import pytest

from harness import SCENES, STREAMCHECK, execute, marked, place, query, record, report, run_line


def soon(seconds):
    return int((time.time() + seconds) * 1000)


@pytest.mark.sanitized
def test_each_call_has_its_communicator_size_and_number(stand_in, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    if "payloads" not in record(SCENES, "one-rank", soon(0)).stdout:
        pytest.skip("this toolkit's NVTX has no payloads")
    ((communicator, *place_in_it),) = query("SELECT communicator, ranks, rank FROM communicators")
    assert (communicator % 2**64, place_in_it) == (0xfedcba9876543210, [4, 1])
    assert query("SELECT kind, bytes, peer, sequence FROM collectives"
                 f" WHERE communicator = {communicator} ORDER BY start") == [
        *(("all-reduce", 4096, None, number) for number in range(12)),
        ("send", 16, 2, 0), ("send", 16, 3, 0), ("send", 16, 2, 1), ("receive", 32, 2, 0)]
    assert query("SELECT cut FROM ranges WHERE name = 'ncclCommInitRank'") == [(0,)]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_ranks_are_recorded_and_summarized_under_their_launcher(stand_in, monkeypatch):
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    launch = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "3"]
    trace = "node/%q{OMPI_COMM_WORLD_RANK}.sqlite"
    os.mkdir("node")
    done = execute(*launch, *run_line(SCENES, "one-rank", soon(5), output=trace))
    if "payloads" not in done.stdout:
        pytest.skip("this toolkit's NVTX has no payloads")
    execute(*launch, STREAMCHECK, "summarize", trace, "-o", "job")
    whole, joined = report("node"), report("job")
    assert [found["headline"] for found in joined["findings"]] == [
        found["headline"] for found in whole["findings"]]
    first = joined["findings"][0]
    assert (first["cause"], first["rank"]) == ("late-rank", 1)
    assert place(first["sites"][0]) == marked(SCENES.parent / "rank_scene.cpp", "late")
