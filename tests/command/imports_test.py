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
        kineto.event("cpu_op", "MulBackward0", 0, 3100,
                     **{"Sequence number": 5, "Fwd thread id": 1})]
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


def export_with_host_tables(*tables):
    """Twenty steps of 10 ms on the host, half of it in a read, and a kernel of 1 ms."""
    thread = 7 << 24 | 7
    names = ["cudaLaunchKernel", "cudaDeviceSynchronize", "k", "/app", "main", "parse", "read",
             "/lib/libc.so.6", "train.py", "step", "tokenize"]
    ids = {name: number for number, name in enumerate(names)}
    starts = [step * 11_100_000 for step in range(20)]
    chain = "id, stackDepth, module, symbol"

    def frames(number, *functions):
        return [(number, depth, ids["/lib/libc.so.6" if name == "read" else "/app"], ids[name])
                for depth, name in enumerate(functions)]

    sample = json.dumps({"Python Periodic Sampling": {"Frames count": 2, "Frames": [
        {"Function": ids[name], "File": ids["train.py"], "Line": line}
        for name, line in [("tokenize", 3), ("step", 9)]]}})
    rows = {
        "StringIds": ("id, value", list(enumerate(names))),
        "CUPTI_ACTIVITY_KIND_KERNEL": (
            "globalPid, correlationId, start, end, streamId, demangledName",
            [(7 << 24, at + 1, at + 10_010_000, at + 11_010_000, 7, ids["k"]) for at in starts]),
        "CUPTI_ACTIVITY_KIND_RUNTIME": (
            "globalTid, correlationId, start, end, nameId, callchainId",
            [row for at in starts for row in [
                (thread, at + 1, at + 10_000_000, at + 10_005_000, 0, 1),
                (thread, at + 2, at + 10_006_000, at + 11_015_000, 1, 1)]]),
        "CUDA_CALLCHAINS": (chain, frames(1, "main")),
        "OSRT_API": ("globalTid, start, end, nameId, callchainId",
                     [(thread, at, at + 5_000_000, ids["read"], 1) for at in starts]),
        "OSRT_CALLCHAINS": (chain, frames(1, "read", "main")),
        "COMPOSITE_EVENTS": ("id, globalTid, start, cpuCycles", [
            (at + ms, thread, at + ms * 1_000_000 + 1, 1) for at in starts for ms in range(5, 10)]),
        "SAMPLING_CALLCHAINS": (chain, [row for at in starts for ms in range(5, 10)
                                        for row in frames(at + ms, "parse", "main")]),
        "NVTX_EVENTS": ("globalTid, start, jsonText", [
            (thread, at + ms * 1_000_000 + 1, sample) for at in starts for ms in range(10)])}
    with closing(sqlite3.connect("export.sqlite")) as db, db:
        for table in [*list(rows)[:3], *tables]:
            columns, values = rows[table]
            db.execute(f"CREATE TABLE {table} ({columns})")
            db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(values[0]))})", values)
    return {found["host"][0]["state"]: found for found in report("export.sqlite")["findings"]
            if found["cause"] == "host-work"}


def test_an_export_s_native_stacks_and_os_calls():
    found = export_with_host_tables("CUDA_CALLCHAINS", "OSRT_API", "OSRT_CALLCHAINS",
                                    "COMPOSITE_EVENTS", "SAMPLING_CALLCHAINS")
    assert {state: (one["sites"][0]["function"], one["host"][0]["function"])
            for state, one in found.items()} == {"io": ("main", "read"),
                                                 "running": ("main", "parse")}
    assert found["io"]["speedup"] == pytest.approx(11.1 / 6.1, rel=0.03)


def test_an_export_s_python_samples_take_their_state_from_its_os_calls():
    found = export_with_host_tables("OSRT_API", "NVTX_EVENTS")
    assert {state: place(one["sites"][0]) for state, one in found.items()} == {
        "io": ("train.py", 3), "running": ("train.py", 3)}
