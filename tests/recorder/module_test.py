"""The Python module."""

import json
import os
import sys
import textwrap

import pytest

from harness import ROOT, STREAMCHECK, TESTS, assert_whole, count, execute, needs, query

PRELUDE = f"import sys; sys.path.append({str(TESTS / 'recorder')!r})\n"
LAUNCH = """
import python_program as gpu
def launch(name, times=1):
    gpu.cuda.cuInit(0)
    for _ in range(times):
        gpu.cuda.cuLaunchKernel(*gpu.launch_of(name))
        gpu.cuda.cuCtxSynchronize()
"""


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "share/streamcheck/python"))


def script(text, *prefix, python=sys.executable, **options):
    with open("script.py", "w") as file:
        file.write(PRELUDE + textwrap.dedent(text).replace("LAUNCH", LAUNCH))
    return execute(*prefix, python, "script.py", **options)


def test_only_the_block_is_recorded_and_as_often_as_asked(stand_in, python):
    script("""
        import streamcheck
        LAUNCH
        launch("before")
        with streamcheck.record("100%p.sqlite"):
            launch("first", 3)
        launch("between")
        with streamcheck.record("trace.sqlite"):
            launch("second", 5)
        """, python=python)
    assert (count("kernels", "100%p.sqlite"), count("kernels")) == (3, 5)
    assert_whole()


def test_a_report_is_data_text_and_a_page_and_its_temporary_trace_goes_with_it(stand_in):
    facts = json.loads(script("""
        import json, streamcheck
        LAUNCH
        with streamcheck.record() as run:
            launch("tick", 20)
        report, trace = run.report(), run.trace
        del run
        facts = [report.findings == report["findings"], len(report["streams"]), str(report),
                 report._repr_html_()]
        del report
        print(json.dumps([*facts, trace.exists()]))
        """).stdout)
    assert facts[:2] == [True, 1] and "20 kernels" in facts[2] and not facts[4]
    assert facts[3].startswith("<iframe") and "&lt;canvas" in facts[3] and "<script" not in facts[3]
    assert os.listdir() == ["script.py"]


def test_an_exception_passes_and_the_trace_is_kept(stand_in):
    done = script("""
        import streamcheck
        LAUNCH
        with streamcheck.record("trace.sqlite"):
            launch("tick")
            raise KeyError("mine")
        """, status=1)
    assert done.stderr.endswith("KeyError: 'mine'\n")
    assert_whole()


@pytest.mark.parametrize("before, inside, prefix, said", [
    ("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", "pass", [], "restart the kernel"),
    ("open('trace.sqlite', 'w').write('mine')", "pass", [], "trace.sqlite"),
    ("", "run.report()", [], "after the `with` block"),
    ("", "streamcheck.record().__enter__()", [], "another streamcheck attach"),
    ("", "pass", [STREAMCHECK, "run"], "without `streamcheck run`"),
    ("", "pass", ["env", "CUDA_INJECTION64_PATH=/other.so"], "another tool, /other.so"),
    ("", "pass", ["env", "STAND_IN_NO_GPU=1"], "streamcheck doctor")])
def test_what_stands_in_the_way_is_named(stand_in, before, inside, prefix, said):
    assert said in script(f"""
        {before}
        import streamcheck
        try:
            with streamcheck.record("trace.sqlite") as run:
                {inside}
        except streamcheck.Error as error:
            print(error)
        """, *prefix).stdout


def test_a_process_that_was_started_armed_may_import_it_late(stand_in):
    script("""
        LAUNCH
        launch("before")
        import streamcheck
        with streamcheck.record("trace.sqlite"):
            launch("tick", 2)
        """, STREAMCHECK, "run", "--armed")
    assert count("kernels") == 2


@pytest.mark.gpu
@needs("torch")
def test_a_pytorch_loop_is_blamed_on_its_line():
    line, cause = json.loads(script("""
        import json, torch, streamcheck
        weights = torch.randn(1024, 1024, device="cuda")
        def step():
            for _ in range(30):
                torch.ones(8, device="cuda")
            (weights @ weights @ weights @ weights @ weights).sum().item()
        step()
        with streamcheck.record("trace.sqlite") as run:
            for _ in range(100):
                step()
        (found,) = [one for one in run.report().findings if one["cause"] == "host-sync"]
        print(json.dumps([found["sites"][0]["line"], found["cause"]]))
        """).stdout)
    assert (line, cause) == (8, "host-sync")
    assert query("SELECT * FROM losses") == []


@pytest.mark.gpu
@needs("torch")
def test_it_sees_that_pytorch_has_started_cuda():
    assert "restart the kernel" in script("""
        import torch
        torch.ones(1, device="cuda")
        import streamcheck
        with streamcheck.record():
            pass
        """, status=1).stderr
