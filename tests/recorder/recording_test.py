"""What the recorder writes for a program that behaves."""

import os
import sys
from pathlib import Path

import pytest

from harness import (PROGRAMS, RECORDER, ROOT, SCENES, assert_whole, causes, count, execute,
                     marked, place, query, record, report)

pytestmark = pytest.mark.sanitized
SOURCE = PROGRAMS / "scenes.cpp"


def test_every_kind_of_record_reaches_the_file(cuda):
    record(SCENES, "everything")
    assert_whole()
    assert query("SELECT name, bytes FROM gpu_work ORDER BY start") == [
        ("h2d pageable to device", 4096), ("memset", 512), ("spin", None), ("endure", None),
        ("d2h device to pageable", 256)]
    assert query("SELECT DISTINCT streams.kind FROM gpu_work JOIN streams USING (context, stream)"
                 " WHERE name = 'endure'") == [("non-blocking",)]
    assert query("SELECT name FROM ranges ORDER BY start") == [("outer",), ("inner",)]
    assert query("SELECT kind FROM host_calls WHERE kind NOT IN ('other', 'module-load')"
                 " ORDER BY start") == [(kind,) for kind in (
                     "alloc", "copy", "memset", "launch", "event-record", "stream-wait", "launch",
                     "stream-query", "copy", "free")]
    assert query("SELECT count(event), count(DISTINCT event) FROM calls") == [(2, 1)]
    assert query("SELECT bytes FROM calls WHERE bytes") == [(4096,)]
    assert query("SELECT count(*) FROM calls WHERE repeats > 10") == [(1,)]
    assert query("SELECT min(sms) > 0, min(copy_engines) > 0 FROM devices") == [(1, 1)]


def test_the_default_stream_is_blamed_at_its_line(cuda):
    record(SCENES, "four-streams")
    result = report()
    assert causes(result)[0] == "null-stream"
    assert place(result["findings"][0]["sites"][0]) == marked(SOURCE, "null-stream")
    assert "LAUNCH(gpu.spin, nullptr, 0)" in result["findings"][0]["sites"][0]["source"]


def test_concurrent_streams_stay_concurrent(cuda):
    record(SCENES, "four-streams", 1)
    (device,) = report()["devices"]
    assert device["kernel_kernel_ns"] > 0.5 * device["busy_ns"]
    assert query("SELECT max((SELECT count(*) FROM gpu_work b"
                 " WHERE b.start <= a.start AND a.start < b.end)) FROM gpu_work a") == [(4,)]


def test_no_launch_of_four_threads_is_lost(cuda):
    launches = 20_000 if os.environ.get("STREAMCHECK_SANITIZED") else 200_000
    record(SCENES, "storm", launches)
    assert_whole()
    assert count("kernels") == launches
    assert query("SELECT count(*) FROM host_calls WHERE kind = 'launch' GROUP BY thread") == [
        (launches // 4,)] * 4


@pytest.mark.sanitized
@pytest.mark.parametrize("threads", [0, 1], ids=["one thread", "a thread for each step"])
def test_a_remembered_stack_never_stands_in_for_another(cuda, threads):
    record(SCENES, "twin-stacks", threads)
    launches = dict(query(
        "SELECT line, count(*) FROM host_calls JOIN frames USING (stack)"
        " JOIN symbols USING (module, address)"
        f" WHERE kind = 'launch' AND file LIKE '%/{SOURCE.name}' GROUP BY line"))
    assert launches[marked(SOURCE, "first-caller")[1]] == 100
    assert launches[marked(SOURCE, "second-caller")[1]] == 34


def test_environment_variables_alone_are_enough(cuda, monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", str(RECORDER))
    monkeypatch.setenv("STREAMCHECK_OUTPUT", "alone.sqlite")
    assert execute(SCENES, "four-streams").stderr == ""
    site = report("alone.sqlite")["findings"][0]["sites"][0]
    assert place(site) == marked(SOURCE, "null-stream")


def test_of_the_environment_only_cuda_settings_are_stored(stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "4")
    monkeypatch.setenv("A_TOKEN", "hunter2")
    record(SCENES, "work", 0, "hunter2")
    # A program this short can end before the sampler has noted its own two.
    assert query("""SELECT name, value FROM settings
                    WHERE name NOT IN ('capture.samples', 'capture.cores') ORDER BY name""") == [
        ("CUDA_DEVICE_MAX_CONNECTIONS", "4"), ("capture.addresses", "1")]
    assert b"hunter2" not in Path("trace.sqlite").read_bytes()


def test_without_debug_information_the_function_and_a_hint_are_given(stand_in):
    execute("strip", "--strip-debug", "-o", "stripped", SCENES)
    record("./stripped", "four-streams")
    site = report()["findings"][0]["sites"][0]
    assert site["file"] is None and "four_streams" in site["function"] and site["offset"] > 0
    assert " -g" in execute(ROOT / "bin/streamcheck", "report", "--why-serialized").stdout


def test_children_of_a_script_and_of_python_land_in_one_file(cuda):
    Path("pool.py").write_text(
        "import multiprocessing, subprocess, sys\n"
        "def work(): subprocess.run([sys.argv[1], 'work'], check=True)\n"
        "if __name__ == '__main__':\n"
        "    for method in 'fork', 'spawn':\n"
        "        child = multiprocessing.get_context(method).Process(target=work)\n"
        "        child.start(); child.join()\n")
    record("sh", "-c", '"$0" work && "$1" pool.py "$0"', SCENES, sys.executable)
    assert_whole()
    result = report()
    assert [process["kernels"] for process in result["processes"]] == [100] * 3
    assert len(result["devices"]) == 1


def test_the_library_exports_its_entry_points_and_needs_no_cpp_runtime():
    library = ROOT / "lib/libstreamcheck_injection.so"
    if not library.exists():
        pytest.skip("the recorder needs a CUDA toolkit")
    exported = execute("nm", "-D", "--defined-only", "--format=just-symbols", library).stdout
    assert sorted(exported.split()) == ["InitializeInjection", "InitializeInjectionNvtx2",
                                        "InitializeInjectionNvtxExtension"]
    needed = execute("objdump", "-p", library).stdout
    assert not any(name in needed for name in ("libstdc++", "sqlite", "spdlog", "cupti", "unwind"))
