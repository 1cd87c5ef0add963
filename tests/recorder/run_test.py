"""`streamcheck run` and `doctor`."""

import os
import signal
from pathlib import Path

import pytest

from harness import (DEADLINE, RECORDER, SCENES, STREAMCHECK, count, record, report, run_line,
                     start, streamcheck, words)

pytestmark = pytest.mark.skipif(not RECORDER.exists(), reason="the recorder needs a CUDA toolkit")


def test_arguments_input_output_and_status_pass_through():
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 42'
    done = streamcheck("run", "sh", "-c", script, "sh", "-o", "--help", "a b", "", "--",
                       input="in\n", status=42)
    assert done.stdout == "in\n[-o][--help][a b][][--]"
    assert done.stderr.startswith("oops\n")


def test_a_signal_reaches_the_program_once_and_its_answer_stands():
    script = "trap 'echo got; exit 9' TERM; echo ready; for i in $(seq 300); do sleep 0.1; done"
    with start(*run_line("sh", "-c", script)) as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal.SIGTERM)
        assert run.communicate(timeout=DEADLINE)[0] == "got\n"
        assert run.returncode == 9


def test_a_program_that_cannot_start_gets_a_shell_s_status():
    assert "No such file" in streamcheck("run", "./absent", status=127).stderr
    Path("text").write_text("")
    assert "Permission denied" in streamcheck("run", "./text", status=126).stderr
    assert os.listdir() == ["text"]
    os.rename("text", "train.py")
    assert "python train.py" in streamcheck("run", "train.py", status=127).stderr


def test_the_summary_is_two_lines(stand_in):
    assert streamcheck("run", SCENES, "everything").stderr.splitlines() == [
        "streamcheck: recorded 2 kernels, 2 copies and 1 memset in streamcheck-1.sqlite",
        "streamcheck: next: streamcheck report --why-serialized streamcheck-1.sqlite"]


def test_a_program_without_cuda_or_without_work_is_told_apart(stand_in):
    assert "never used CUDA" in streamcheck("run", "true").stderr
    assert os.listdir() == []
    assert "ran no work on the GPU" in streamcheck("run", SCENES, "no-work").stderr
    assert "no GPU work" in streamcheck("report", status=2).stderr


def test_names_count_up_and_report_takes_the_newest(stand_in):
    streamcheck("run", SCENES, "work")
    streamcheck("run", SCENES, "everything")
    assert sorted(os.listdir()) == ["streamcheck-1.sqlite", "streamcheck-2.sqlite"]
    assert report()["trace"].endswith("streamcheck-2.sqlite")


def test_nothing_is_overwritten_without_force(stand_in):
    Path("trace.sqlite").write_text("mine")
    assert record(SCENES, "work", status=2).stdout == ""
    record("true", flags=["--force"])
    assert Path("trace.sqlite").read_text() == "mine"
    record(SCENES, "work", flags=["--force"])
    assert count("kernels") == 100


@pytest.mark.parametrize("spelling, overwrites", [
    ("-f true", True), ("-f false", False), ("-ftrue", True), ("-f=true", True),
    ("-f=false", False), ("--force-overwrite true", True), ("--force-overwrite=true", True),
    ("--force-overwrite false", False), ("-f true --", True), ("-fy 0", True)])
def test_force_as_nsight_systems_spells_it(stand_in, spelling, overwrites):
    Path("trace.sqlite").write_text("mine")
    done = record(SCENES, "work", flags=spelling.split(), status=0 if overwrites else 2)
    assert done.stdout == ("worked\n" if overwrites else "")
    assert (Path("trace.sqlite").read_bytes() != b"mine") == overwrites


@pytest.mark.parametrize("line", ["-f false", "--force false x", "-f -- false x"])
def test_a_program_may_still_be_called_false(stand_in, line):
    streamcheck("run", *line.split(), status=1)


def test_an_option_of_nsight_systems_is_named_as_one(stand_in):
    said = record(SCENES, "work", flags=["-t", "cuda,nvtx"], status=2).stderr
    assert "no option '-t'" in said and "Nsight Systems" in said


def test_files_beside_the_trace_are_left_alone(stand_in):
    Path("trace.sqlite-journal").write_text("mine")
    assert "trace.sqlite-journal exists" in record(SCENES, "work", status=2).stderr
    assert os.listdir() == ["trace.sqlite-journal"]
    os.mkdir("other.parts")
    Path("other.parts/notes.txt").write_text("mine")
    record(SCENES, "work", output="other", flags=["--force"])
    assert os.listdir("other.parts") == ["notes.txt"]


@pytest.mark.parametrize("pattern, name", [
    ("a b/é?%%.sqlite", "a b/é?%.sqlite"), ("t.%q{RANK}.sqlite", "t.3.sqlite"),
    ("%h.db", os.uname().nodename + ".db"), ("file:x", "file:x")])
def test_output_names(stand_in, monkeypatch, pattern, name):
    monkeypatch.setenv("RANK", "3")
    os.mkdir("a b")
    record(SCENES, "work", output=pattern)
    assert report(name)["devices"][0]["kernels"] == 100


def test_runs_that_start_together_get_a_file_each(stand_in):
    runs = [start(STREAMCHECK, "run", SCENES, "work") for _ in range(6)]
    assert [run.communicate(timeout=DEADLINE)[0] for run in runs] == ["worked\n"] * 6
    assert [count("kernels", name) for name in os.listdir()] == [100] * 6


def test_a_file_per_rank_is_merged_by_call_site(stand_in, monkeypatch):
    for rank, scene in enumerate(["four-streams", "work", "four-streams"]):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "4")
        record(SCENES, scene, output="trace.%q{RANK}.sqlite")
    result = report(*sorted(os.listdir()))
    assert [finding["traces"] for finding in result["findings"]
            if finding["cause"] == "null-stream"] == [2]
    assert [(process["rank"], process["kernels"]) for process in result["processes"]] == [
        (0, 64), (1, 100), (2, 64)]
    assert "there is no trace of 1 of the job's 4 ranks: 3" in result["warnings"]
    assert [process["rank"] for process in result["processes"] if process["slowest"]] in ([0], [2])
    assert [device["kernels"] for device in result["devices"]] == [228]
    assert "slowest" in streamcheck("report", *os.listdir()).stdout


def test_doctor_passes_where_recording_works(cuda):
    said = streamcheck("doctor").stdout
    assert "recorded whole" in said


@pytest.mark.parametrize("variable, value, reason", [
    ("STAND_IN_NO_GPU", "1", "CUDA_ERROR_NO_DEVICE"), ("STAND_IN_VERSION", "16", "version 16"),
    ("STAND_IN_TAKEN", "1", "already has CUPTI"),
    ("CUDA_INJECTION64_PATH", "/opt/other.so", "another tool")])
def test_doctor_says_what_is_wrong_and_how_to_mend_it(
        stand_in, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    said = words(streamcheck("doctor", status=1).stdout)
    assert reason in said and "to mend:" in said
