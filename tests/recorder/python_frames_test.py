"""The frame reader on each CPython."""

import sys
from pathlib import Path

import pytest

from harness import SCENES, TESTS, assert_whole, count, execute, marked, query, record, report

PROGRAM = TESTS / "recorder/python_program.py"
FRAMES = ("SELECT function, file, line, count(*) FROM calls JOIN launched USING (stack)"
          " JOIN python_frames USING (stack) WHERE kernel = '{}' AND depth = {} GROUP BY line")


def frame(function, mark, launches):
    return function, str(PROGRAM), marked(PROGRAM, mark)[1], launches


def test_each_launch_gets_its_function_file_and_line(stand_in, python):
    record(python, PROGRAM)
    assert_whole()
    for name in "plain", "generator", "größe", "threaded":
        assert query(FRAMES.format(name, 0)) == [frame(name, name, 1)]
    assert query(FRAMES.format("plain", 1)) == [frame("main", "caller", 1)]
    assert query(FRAMES.format("__init__", 0)) == [frame("__init__", "__init__", 100)]
    assert query(FRAMES.format("alternating", 0)) == [
        frame("alternating", "even", 300), frame("alternating", "odd", 300)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_multiprocessing_worker_is_recorded(stand_in, method):
    record(sys.executable, PROGRAM, method)
    assert count("kernels") == 704


def test_an_unknown_version_falls_back_to_native_frames_and_says_so(stand_in):
    Path("future.c").write_text(
        'const char* Py_GetVersion(void) { return "3.99.0 (main)"; }\n'
        "int Py_IsInitialized(void) { return 1; }\n")
    execute("cc", "-shared", "-fPIC", "-o", "future.so", "future.c")
    record("env", "LD_PRELOAD=./future.so", SCENES, "four-streams")
    result = report()
    assert "3.99.0" in " ".join(result["warnings"])
    assert result["findings"][0]["sites"][0]["file"] == "scenes.cpp"
