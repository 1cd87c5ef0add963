"""Python frameworks and launchers on a GPU. Each test skips if its framework is not installed."""

import os
import shutil
import sys
import time

import pytest

from expectations import assert_nothing_to_gain, assert_train_loop
from harness import (EXAMPLES, SCENES, STREAMCHECK, TESTS, assert_whole, causes, count, execute,
                     finding, marked, needs, place, query, record, report, run_line, start,
                     streamcheck)

pytestmark = pytest.mark.gpu
PROGRAM = TESTS / "gpu/framework_program.py"


@needs("torch")
def test_a_training_loop_gets_both_planted_causes():
    record(sys.executable, EXAMPLES / "train_loop.py")
    assert_whole()
    assert_train_loop(report())
    assert_train_loop(report("--range", "work"))


@needs("torch")
@pytest.mark.parametrize("armed", [True, False], ids=["armed", "unprepared"])
def test_attaching_to_the_loop_finds_the_same(armed):
    endless = (f"import sys; sys.path.insert(0, {str(EXAMPLES)!r}); import train_loop as loop;"
               "loop.STEPS = 5; loop.main(); sys.stdout.flush(); loop.STEPS = 3000; loop.main()")
    prefix = [STREAMCHECK, "run", "--armed"] if armed else []
    with start(*prefix, sys.executable, "-c", endless) as training:
        try:
            assert training.stdout.readline().startswith("work took")
            time.sleep(1)
            streamcheck("attach", training.pid, "--duration", "1s", "-o", "trace.sqlite")
            assert training.poll() is None
        finally:
            training.kill()
    result = report()
    assert causes(result)[0] == "pageable-memory" and "host-sync" in causes(result)[:3]
    if armed:
        assert_train_loop(result)


@needs("torch")
def test_a_well_built_loop_gets_no_finding():
    record(sys.executable, EXAMPLES / "train_prefetch.py")
    assert_whole()
    assert_nothing_to_gain(report())


@pytest.mark.parametrize("name, library, cause", [
    pytest.param("cupy", "CuPy", "host-sync", marks=needs("cupy")),
    pytest.param("numba", "Numba", "host-sync", marks=needs("numba")),
    pytest.param("triton", "Triton", "short-kernels", marks=needs("triton"))])
def test_a_finding_names_the_script_s_own_line(name, library, cause):
    record(sys.executable, PROGRAM, name)
    assert_whole()
    site = finding(report(), cause)["sites"][0]
    assert (place(site), site["library"]) == (marked(PROGRAM, name), library)


@needs("jax")
def test_jax_is_recorded_whole_with_the_script_s_lines():
    record(sys.executable, PROGRAM, "jax")
    assert_whole()
    assert query(f"SELECT count(*) >= 29 FROM kernels JOIN calls USING (correlation)"
                 f" JOIN python_frames USING (stack) WHERE file LIKE '%{PROGRAM.name}'"
                 f" AND line = {marked(PROGRAM, 'jax')[1]}") == [(1,)]


@needs("torch")
def test_torch_profiler_inside_the_program_gets_a_message():
    done = record(sys.executable, PROGRAM, "profiler")
    assert "the program uses torch.profiler" in done.stderr
    assert count("kernels") == 30


@needs("torch")
def test_torchrun():
    record(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
           "--master-addr=127.0.0.1", PROGRAM, "torchrun")
    assert_whole()
    result = report()
    assert sorted(process["rank"] for process in result["processes"]) == [0, 1]
    assert len(result["devices"]) == 1
    assert result["limits"][0]["cause"] == "shared-gpu"


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
def test_mpirun_outside_and_inside(monkeypatch):
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    record("mpirun", "-n", "2", SCENES, "four-streams")
    assert_whole()
    assert sorted(process["rank"] for process in report()["processes"]) == [0, 1]
    os.mkdir("ranks")
    execute("mpirun", "-n", "2",
            *run_line(SCENES, "four-streams", output="ranks/%q{OMPI_COMM_WORLD_RANK}.sqlite"))
    result = report("ranks/0.sqlite", "ranks/1.sqlite")
    assert [process["kernels"] for process in result["processes"]] == [64, 64]
