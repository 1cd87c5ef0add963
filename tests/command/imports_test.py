"""Nsight Systems exports and PyTorch profiler traces."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kineto
from harness import causes, finding, fixture, place, query, report, streamcheck, words


@pytest.mark.parametrize("name, cause", [
    ("null_kernel", "null-stream"), ("pageable_pipeline", "pageable-memory")])
def test_an_export_gets_its_cause_and_the_time_that_its_twin_took(name, cause):
    result, twin = (report("--range", "work", fixture("nsys/" + name + suffix))
                    for suffix in ("", ".twin"))
    assert causes(result)[0] == cause and cause not in causes(twin)
    first = result["findings"][0]
    slack = 0.05 * result["window_ns"]
    gained = result["window_ns"] - twin["window_ns"]
    assert first["gain_low_ns"] - slack <= gained <= first["gain_high_ns"] + slack
    assert "host-sync" in [skipped["cause"] for skipped in result["not_checked"]]


def test_a_set_up_copy_does_not_earn_back_its_pinning():
    result = report(fixture("nsys/null_kernel.twin"))
    assert "pageable" in [copy["host_memory"] for copy in result["longest_copies"]]
    assert result["verdict"] == "nothing-to-gain" and result["findings"] == []


def test_any_table_of_an_export_may_be_missing():
    trace = fixture("nsys/graph_fork_join")
    kernels = report(trace)["devices"][0]["kernels"]
    needed = ("StringIds", "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME")
    for (table,) in query("SELECT name FROM sqlite_master WHERE type = 'table'", trace):
        if table not in needed:
            with closing(sqlite3.connect(trace)) as db:
                db.execute(f"DROP TABLE {table}")
            assert report(trace)["devices"][0]["kernels"] == kernels, table


def test_an_nsys_report_gets_the_command_that_exports_it():
    Path("run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 1")
    said = streamcheck("report", "run.nsys-rep", status=2).stderr
    assert "nsys export --type sqlite 'run.nsys-rep'" in said


def test_kineto_gets_its_cause_and_says_what_it_cannot_check():
    result = report(kineto.write(kineto.synced_kernels()))
    assert result["window_ns"] == 3_025_000 and result["devices"][0]["busy_ns"] == 3_000_000
    assert causes(result) == ["host-sync"]
    assert result["findings"][0]["gain_ns"] == pytest.approx(2e6, rel=0.02)
    assert "null-stream" in [skipped["cause"] for skipped in result["not_checked"]]


def stringify(value):
    if isinstance(value, dict):
        return {key: stringify(inner) for key, inner in value.items()}
    return [stringify(inner) for inner in value] if isinstance(value, list) else str(value)


SPELLINGS = {
    "pretty": lambda trace: json.dumps(trace, indent=4).encode(),
    "crlf": lambda trace: json.dumps(trace, indent=1).replace("\n", "\r\n").encode(),
    "bom": lambda trace: json.dumps(trace).encode("utf-8-sig"),
    "gzip": lambda trace: gzip.compress(json.dumps(trace).encode()),
    "strings": lambda trace: json.dumps(stringify(trace)).encode(),
    "sorted": lambda trace: json.dumps(dict(reversed(trace.items()))).encode(),
    "2021": lambda trace: json.dumps(trace).replace('"kernel"', '"Kernel"').replace(
        "cuda_runtime", "Runtime").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_kineto_reads_the_same_however_it_is_spelled(spelling):
    expected = report(kineto.write(kineto.synced_kernels()))
    Path("trace.json").write_bytes(SPELLINGS[spelling](kineto.document(kineto.synced_kernels())))
    assert report("trace.json") == expected


def test_kineto_as_a_bare_array():
    Path("bare").write_text(json.dumps(kineto.synced_kernels()))
    expected = report(kineto.write(kineto.synced_kernels()))
    assert report("bare")["streams"] == expected["streams"]


def test_kineto_keeps_nanoseconds():
    events = [kineto.event("kernel", "k", start, 1, stream=start) for start in (0, 7)]
    Path("fine.json").write_text(json.dumps(events).replace("0007,", "0000.999,"))
    result = json.loads(streamcheck("report", "--format=json", "fine.json").stdout)
    assert result["devices"][0]["kernel_kernel_ns"] == 1
    said = streamcheck("report", "--why-serialized", "fine.json", status=2).stderr
    assert "none of the calls that issued it" in words(said)


@pytest.mark.parametrize("flags", [[], ["--range", "ProfilerStep"]])
def test_profiler_steps_are_the_steps(flags):
    steps = [kineto.event("user_annotation", f"ProfilerStep#{i}", i * 1010, 1009) for i in range(3)]
    result = report(*flags, kineto.write(kineto.synced_kernels() + steps))
    assert (result["steps"]["count"], result["steps"]["median_ns"]) == (3, 1_009_000)


def loading_steps(nest):
    """Ten steps: 5 ms in a DataLoader, then a kernel from an operator, and a sync."""
    events = []
    for step in range(10):
        at = step * 6100
        events += [kineto.event("user_annotation", f"ProfilerStep#{step}", at, 6099),
                   *nest(at),
                   kineto.event("cuda_runtime", "hipLaunchKernel", at + 5050, 5,
                                correlation=2 * step + 1),
                   kineto.event("kernel", "k", at + 5060, 1000, correlation=2 * step + 1, stream=7),
                   kineto.event("cuda_runtime", "hipDeviceSynchronize", at + 5080, 985,
                                correlation=2 * step + 2)]
    return events


def python_functions(at):
    return [kineto.event("python_function", name, at + start, length) for name, start, length in [
        ("train.py(12): step", 0, 6090), ("torch/utils/data/dataloader.py(700): __next__", 1, 5000),
        ("torch/utils/data/_utils/fetch.py(47): fetch", 2, 4990), ("data.py(3): decode", 3, 3000),
        ("<built-in method resize of ImagingCore object at 0x7f00>", 3010, 1900),
        ("nn.Module: Linear_0", 5030, 40)]] + [kineto.event("cpu_op", "aten::mm", at + 5040, 20)]


def call_stacks(at):
    loader = "/env/site-packages/torch/utils/data/dataloader.py(518): __next__;train.py(12): step"
    return [kineto.event("Operator", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
                         at, 5000, **{"Call stack": loader}),
            kineto.event("Operator", "aten::mm", at + 5040, 20,
                         **{"Call stack": "train.py(14): step"})]


@pytest.mark.parametrize("nest, first", [(python_functions, "decode"), (call_stacks, "DataLoader")])
@pytest.mark.parametrize("order", [list, reversed])
def test_kineto_s_stacks_give_lines_and_what_the_host_did(nest, first, order):
    result = report(kineto.write(list(order(loading_steps(nest)))))
    found = finding(result, "host-work")
    assert place(found["sites"][0]) == ("train.py", 12)
    assert first in found["host"][0]["function"] and "num_workers" in found["fix"]
    assert result["window_ns"] == pytest.approx(61e6, rel=0.001)


def test_kineto_s_operators_give_advice_in_pytorch_s_terms():
    items = [kineto.event("cpu_op", name, i * 1010 + 4, 1004) for i in range(3)
             for name in ("aten::item", "aten::_local_scalar_dense")]
    (found,) = report(kineto.write(kineto.synced_kernels() + items))["findings"]
    assert found["sites"][0]["function"] == "aten::item" and ".item()" in found["fix"]


def test_a_gradient_gets_the_lines_of_its_operation_and_of_backward():
    events = kineto.synced_kernels() + [
        kineto.event("cpu_op", "MulBackward0", 0, 3100, **{"Sequence number": 5, "Fwd thread id": 1})]
    events += [{**event, "tid": 2} for event in [
        kineto.event("python_function", "model.py(8): forward", -200, 100),
        kineto.event("cpu_op", "aten::mul", -190, 50, **{"Sequence number": 5, "Fwd thread id": 0}),
        kineto.event("python_function", "train.py(12): step", -50, 3200),
        kineto.event("python_function", "torch/autograd/__init__.py(1): backward", -40, 3180)]]
    site = report(kineto.write(events))["findings"][0]["sites"][0]
    assert (place(site), place(site["forward"])) == (("train.py", 12), ("model.py", 8))
    assert site["backward"]


def test_kineto_s_overhead_is_not_the_program_s():
    events = loading_steps(lambda at: [])
    events[1].update(ts=events[1]["ts"] - 4000, dur=4005)
    overhead = {**kineto.event("overhead", "Activity Buffer Request", 1060, 3900), "tid": 0}
    without, told = (report(kineto.write(events + more)) for more in ([], [overhead]))
    assert told["recorder_cost_ns"] - without["recorder_cost_ns"] == pytest.approx(3.9e6, rel=0.01)
