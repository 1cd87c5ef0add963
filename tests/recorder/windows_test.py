"""Capture windows and `env`."""

import os
import shlex
from pathlib import Path

import pytest

from harness import RECORDER, SCENES, count, execute, query, record, report, streamcheck

KERNELS = "SELECT name, count(*) FROM gpu_work GROUP BY name"


@pytest.mark.sanitized
@pytest.mark.parametrize("flags", [["--capture-range=cudaProfilerApi"],
                                   ["-c", "nvtx", "--nvtx-capture", "middle"]], ids=["api", "nvtx"])
def test_a_capture_range_holds_exactly_its_work(cuda, flags):
    assert record(SCENES, "three-parts", flags=flags).stdout == "worked\n"
    assert query(KERNELS) == [("endure", 100)]
    result = report()
    assert result["warnings"] == []
    assert [stream["kind"] for stream in result["streams"]] == ["non-blocking"]


@pytest.mark.sanitized
def test_delay_and_duration(stand_in):
    done = record(SCENES, "three-parts", 2000, flags=["--delay", "1", "--duration", "2000ms"])
    assert done.stdout == "worked\n"
    assert query(KERNELS) == [("endure", 100)]
    assert query("SELECT complete FROM processes") == [(1,)]


def test_launches_before_the_window_have_no_callback(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_TELLS", "1")
    done = record(SCENES, "three-parts", flags=["--capture-range=cudaProfilerApi"])
    assert done.stdout.startswith("told of endure\n" * 100)


def test_a_window_that_never_opens_says_so(stand_in):
    assert "before the capture window opened" in record(SCENES, "work", flags=["-y", "50"]).stderr


def test_max_size_stops_the_recording_and_not_the_program(stand_in):
    done = record(SCENES, "slow-work", 60, flags=["--max-size", "300kB"])
    assert done.stdout == "worked\n" and "--max-size" in done.stderr
    assert os.path.getsize("trace.sqlite") >= 300_000 and count("kernels") < 40_000
    assert report()["lost_kernels"] == []


@pytest.mark.parametrize("use", ["shell", "batch"])
def test_the_printed_variables_record(stand_in, use):
    os.mkdir("a 100% 'odd' folder")
    script = streamcheck("env", "--for", use, cwd="a 100% 'odd' folder").stdout
    execute("sh", "-c", script + '"$0" work', SCENES)
    (trace,) = Path("a 100% 'odd' folder").iterdir()
    assert count("kernels", trace) == 100


def test_variables_for_systemd_and_containers(stand_in):
    unit = streamcheck("env", "--for", "systemd", "-o", "/var/t-%p.sqlite").stdout.splitlines()
    assert unit[0] == "[Service]" and 'Environment="STREAMCHECK_OUTPUT=/var/t-%%p.sqlite"' in unit
    flags = shlex.split(streamcheck("env", "--for", "container", "--armed").stdout)
    assert {f"{RECORDER.parent}:{RECORDER.parent}:ro", "STREAMCHECK_ARMED=1"} <= set(flags)


def test_graphs_can_be_recorded_whole_and_the_report_says_what_that_leaves_out(stand_in):
    record(SCENES, "stand-in-graphs", 20, flags=["--graphs=whole"])
    assert query(KERNELS) == [("CUDA graph", 20)]
    result = report()
    assert "recorded whole" in result["warnings"][0] and "inside them" in result["doubts"][0]
