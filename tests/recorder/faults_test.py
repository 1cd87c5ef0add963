"""Whatever happens, the program does what it would without us, and the file says what it lacks."""

import contextlib
import json
import os
import signal
import sqlite3
import time

import pytest

from harness import (DEADLINE, PROGRAMS, RECORDER, SCENES, assert_whole, count, execute, marked,
                     place, query, record, report, run_line, start, streamcheck, words)

pytestmark = pytest.mark.sanitized
SOURCE = PROGRAMS / "scenes.cpp"
# What a killed run may lose, and a little more.
SETTLE = 0.6


def record_unchanged(*arguments):
    plain = execute(SCENES, *arguments, status=None)
    traced = record(SCENES, *arguments, status=plain.returncode)
    assert traced.stdout == plain.stdout
    return traced


def interrupt(scene, number):
    with start(*run_line(SCENES, scene)) as run:
        assert run.stdout.readline() == "worked\n"
        time.sleep(SETTLE)
        if number == signal.SIGKILL:
            with open(f"/proc/{run.pid}/task/{run.pid}/children") as children:
                os.kill(int(children.read()), number)
        else:
            run.send_signal(number)
        assert "Sanitizer" not in run.communicate(timeout=DEADLINE)[1]
        assert run.returncode == -number


def assert_accounted_for(result):
    """Each of the 100 finished kernels is either in the file, or named as lost."""
    lost = result["lost_kernels"]
    assert count("kernels") + sum(kernels["count"] for kernels in lost) == 100
    assert {(kernels["name"], place(kernels["site"])) for kernels in lost} <= {
        ("spin", marked(SOURCE, "work"))}


def warnings():
    return " ".join(report()["warnings"])


@pytest.mark.parametrize("scene, status", [
    ("_exit", 7), ("abort", -signal.SIGABRT), ("segfault", -signal.SIGSEGV)])
def test_a_sudden_end_keeps_the_work_before_it(cuda, scene, status):
    assert record_unchanged(scene).returncode == status
    assert count("kernels") == 100
    assert "no end marker" in warnings()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_work_before_it(cuda, number):
    interrupt("sleep", number)
    assert count("kernels") == 100
    assert "no end marker" in warnings()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_hang_names_the_stuck_calls_and_the_unfinished_kernel(cuda, number):
    interrupt("hang", number)
    result = report()
    assert {call["name"]: place(call["site"]) for call in result["stuck_calls"]} == {
        "cuStreamSynchronize": marked(SOURCE, "stuck"), "cuStreamQuery": marked(SOURCE, "polling")}
    assert [(kernels["name"], kernels["count"], place(kernels["site"]))
            for kernels in result["unfinished_kernels"]] == [
                ("endure", 1, marked(SOURCE, "long-kernel"))]
    assert_accounted_for(result)
    assert count("kernels") >= 1  # what came before the long kernel, although their buffer is held
    assert "cuStreamSynchronize" in streamcheck("report").stdout


def test_killing_streamcheck_too_leaves_a_trace_that_report_finds(stand_in):
    with start(*run_line(SCENES, "sleep"), start_new_session=True) as run:
        assert run.stdout.readline() == "worked\n"
        time.sleep(SETTLE)
        os.killpg(run.pid, signal.SIGKILL)
    assert report("trace.sqlite")["devices"][0]["kernels"] == 100


@pytest.mark.parametrize("write", [1, 20, 45, 60, 90, 120, 150, 180, 210])
def test_a_kill_in_the_middle_of_a_write_leaves_a_sound_file(stand_in, monkeypatch, write):
    monkeypatch.setenv("BAD_DISK", f"kill:{write}")
    done = record(SCENES, "slow-work", 100, status=-signal.SIGKILL)
    if "nothing was recorded" in done.stderr:
        assert write < 100 and os.listdir() == []
        assert "ended too soon to be recorded" in words(done.stderr)
        return
    assert query("PRAGMA integrity_check") == [("ok",)]
    said = streamcheck("report", status=0 if count("kernels") else 2)
    assert "no end marker" in words(said.stdout + said.stderr)


def test_a_half_written_commit_is_undone_without_changing_the_file(stand_in, monkeypatch):
    monkeypatch.setenv("BAD_DISK", "kill:250")
    monkeypatch.setenv("CUDA_INJECTION64_PATH", str(RECORDER))
    monkeypatch.setenv("STREAMCHECK_OUTPUT", "trace.sqlite")
    execute(SCENES, "slow-work", 100, status=-signal.SIGKILL)
    before = execute("sha1sum", *sorted(os.listdir())).stdout
    assert report("trace.sqlite")["devices"][0]["kernels"] >= 1000
    assert execute("sha1sum", *sorted(os.listdir())).stdout == before
    os.symlink("trace.sqlite", "link.sqlite")
    assert report("link.sqlite")["devices"] == report("trace.sqlite")["devices"]


def test_a_new_trace_does_not_inherit_the_journal_of_the_one_it_replaces(stand_in):
    execute("env", "BAD_DISK=kill:250", f"CUDA_INJECTION64_PATH={RECORDER}",
            "STREAMCHECK_OUTPUT=trace.sqlite", SCENES, "slow-work", 100, status=-signal.SIGKILL)
    assert os.path.exists("trace.sqlite-journal")
    record(SCENES, "work", flags=["--force"])
    assert os.listdir() == ["trace.sqlite"]
    assert_whole()


@contextlib.contextmanager
def held_while_recorded(begin="BEGIN"):
    """A program that has done its work, and a connection that has held its file from early on."""
    with start("env", f"CUDA_INJECTION64_PATH={RECORDER}", "STREAMCHECK_OUTPUT=trace.sqlite",
               SCENES, "slow-work", 40) as program:
        while not os.path.exists("trace.sqlite") or not query("SELECT * FROM sqlite_master"):
            time.sleep(0.005)
        with contextlib.closing(sqlite3.connect("trace.sqlite", isolation_level=None)) as db:
            db.execute(begin)
            assert db.execute("SELECT count(*) FROM kernels").fetchone()[0] < 40_000
            assert program.stdout.readline() == "worked\n"
            yield program, db


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN IMMEDIATE"])
def test_someone_else_s_lock_costs_no_record(stand_in, begin):
    with held_while_recorded(begin) as (program, db):
        db.close()
        assert program.communicate(timeout=DEADLINE)[1] == ""
    assert_whole()
    assert count("kernels") == 40_000


def test_a_reader_is_waited_for_also_when_the_last_flush_fails(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAILED_FLUSH", "1")
    with held_while_recorded() as (program, db):
        time.sleep(SETTLE)
        db.close()
        program.communicate(timeout=DEADLINE)
    assert query("SELECT count(*) FROM host_calls WHERE kind = 'launch'") == [(40_000,)]


def test_a_reader_that_never_lets_go_does_not_hang_the_program(stand_in):
    with held_while_recorded() as (program, _):
        assert "another program has it locked" in program.communicate(timeout=DEADLINE)[1]
        assert program.returncode == 0
    assert query("SELECT * FROM processes WHERE complete") == []


def test_fork_after_cuda_started(cuda):
    assert record_unchanged("fork-after").stdout == "child ended with 0\n" * 3
    assert_whole()
    assert (count("processes"), count("kernels")) == (1, 200)


def test_fork_before_cuda_started(cuda):
    record_unchanged("fork-before")
    assert_whole()
    assert (count("processes"), count("kernels")) == (2, 200)


def test_exec_after_cuda_started(cuda):
    record_unchanged("exec")
    assert sorted(query("SELECT complete FROM processes")) == [(0,), (1,)]
    assert count("kernels") == 200


def test_device_reset(cuda):
    record_unchanged("reset")
    assert_whole()
    assert count("kernels") == 200


def test_exit_with_a_kernel_running(cuda):
    record_unchanged("exit-running")
    assert count("kernels") == 100
    assert [kernels["name"] for kernels in report()["unfinished_kernels"]] == ["endure"]


def test_cuda_calls_from_a_global_destructor(cuda):
    assert record_unchanged("destructor").stdout == "destroyed\n"
    assert_whole()
    assert count("kernels") == 100


def test_an_illegal_access(cuda):
    assert record_unchanged("illegal-access").stdout == "CUDA error 700\n"
    result = json.loads(streamcheck("report", "--format=json", status=None).stdout)
    assert_accounted_for(result)
    assert [place(kernels["site"]) for kernels in result["unfinished_kernels"]] == [
        marked(SOURCE, "crash")]
    assert query("SELECT kind FROM host_calls WHERE result = 700") == [("device-sync",)]
    said = streamcheck("report", status=None)
    assert "failed with CUDA error 700" in words(said.stdout + said.stderr)


def test_thousands_of_short_threads(cuda):
    record_unchanged("short-threads", 3000)
    assert_whole()
    assert count("kernels") == 3000


def test_a_full_disk(stand_in, monkeypatch):
    monkeypatch.setenv("BAD_DISK", "full:250")
    done = record(SCENES, "slow-work", 20)
    assert done.stdout == "worked\n"
    assert "recording stopped" in done.stderr and "disk is full" in done.stderr
    assert 0 < count("kernels") < 20_000
    assert "no end marker" in warnings()


def test_a_disk_that_is_full_from_the_start(stand_in, monkeypatch):
    monkeypatch.setenv("BAD_DISK", "full:1")
    done = record(SCENES, "work")
    assert done.stdout == "worked\n"
    assert "could not write a file" in words(done.stderr)


def test_a_file_size_limit_does_not_kill_the_program(stand_in):
    done = record("sh", "-c", 'ulimit -f 400; exec "$0" slow-work 20', SCENES)
    assert done.stdout == "worked\n"
    assert "recording stopped" in done.stderr


def test_an_unwritable_folder(stand_in, monkeypatch):
    # Not even root can write there.
    monkeypatch.setenv("STREAMCHECK_OUTPUT", "/proc/trace.sqlite")
    monkeypatch.setenv("CUDA_INJECTION64_PATH", str(RECORDER))
    done = execute(SCENES, "work", 3, status=3)
    assert done.stdout == "worked\n"
    assert "not recording" in done.stderr and "/proc/trace.sqlite" in done.stderr


def test_a_writer_that_falls_behind_counts_what_it_loses(stand_in, monkeypatch):
    launches = 1_200_000
    monkeypatch.setenv("BAD_DISK", "slow:8000")
    done = record(SCENES, "storm", launches)
    ((lost,),) = query("SELECT sum(count) FROM losses WHERE what LIKE 'GPU records%behind'")
    assert lost > 0 and count("kernels") + lost == launches
    assert "the writer fell behind" in warnings()
    if not os.environ.get("STREAMCHECK_SANITIZED"):
        assert int(done.stdout.split()[-1]) < 128


def test_records_that_cupti_dropped_are_counted(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_DROPS", "17")
    assert "17 records were lost" in words(record(SCENES, "work").stderr)
    assert "lost: 17 GPU records that CUPTI dropped" in warnings()


@pytest.mark.parametrize("fault", ["STAND_IN_STUCK_FLUSH", "STAND_IN_FAILED_FLUSH"])
def test_a_flush_that_goes_wrong_is_told_and_does_not_hang_the_program(
        stand_in, monkeypatch, fault):
    monkeypatch.setenv(fault, "1")
    assert "did not hand over its last records" in words(record_unchanged("work").stderr)
    assert query("SELECT complete FROM processes") == [(0,)]


def test_cupti_is_put_on_our_clock(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_OWN_CLOCK", "1")
    record(SCENES, "work")
    assert query("SELECT count(*) FROM kernels k JOIN calls c USING (correlation)"
                 " WHERE k.start >= c.start") == [(100,)]


@pytest.mark.parametrize("variable, value, reason", [
    ("STREAMCHECK_CUPTI", "/nowhere/libcupti.so", "cannot be loaded"),
    ("STREAMCHECK_CUPTI", "libm.so.6", "does not say its version"),
    ("STAND_IN_VERSION", "16", "is CUPTI version 16"),
    ("STAND_IN_VERSION", "140000", "is CUPTI version 140000"),
    ("STAND_IN_TAKEN", "1", "already has CUPTI")])
def test_without_a_usable_cupti_the_program_runs_and_we_say_why(
        stand_in, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    said = words(record_unchanged("work", 5).stderr)
    assert "nothing was recorded" in said and reason in said
    assert os.listdir() == []
