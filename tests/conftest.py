import functools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
import harness  # noqa: E402

# What CTest takes for a skipped test.
ALL_SKIPPED = 77


@functools.cache
def has_gpu():
    probe = "import ctypes; exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and nohup with SIGHUP. Programs inherit
    # that, whereas a handler is reset for them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM:
        signal.signal(number, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no NVIDIA GPU here")


def pytest_sessionfinish(session, exitstatus):
    results = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and "skipped" in results and "passed" not in results and os.environ.get(
            "STREAMCHECK_CTEST"):
        session.exitstatus = ALL_SKIPPED


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def stand_in(monkeypatch):
    if not harness.STAND_IN.exists():
        pytest.skip("the stand-in is only in a build folder, and needs a CUDA toolkit")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(harness.STAND_IN.parent))
    monkeypatch.setenv("STREAMCHECK_CUPTI", str(harness.STAND_IN))
    # A program that the test kills must die as it would without a sanitizer.
    quiet = "handle_segv=0:handle_abort=0"
    monkeypatch.setenv("ASAN_OPTIONS", quiet + ":detect_leaks=0")
    monkeypatch.setenv("TSAN_OPTIONS", quiet + ":die_after_fork=0:atexit_sleep_ms=0")


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def cuda(request):
    """Runs the test on the stand-in, and again on a real GPU."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return request.param


@pytest.fixture(params=["3.10", "3.11", "3.12", "3.13", "3.14"])
def python(request):
    """Each CPython that the recorder reads. scripts/install-pythons fetches them."""
    folder = os.environ.get("STREAMCHECK_PYTHONS")
    if folder:
        return Path(folder) / request.param / "bin/python"
    found = shutil.which(f"python{request.param}")
    # A version manager's shim may be there without the version.
    if not found or harness.execute(found, "-V", status=None).returncode != 0:
        pytest.skip(f"no Python {request.param}")
    return found
