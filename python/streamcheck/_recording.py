"""Arms this process, and has `streamcheck attach` record windows of it."""

from __future__ import annotations

import ctypes
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._command import Error, executable, output_of
from ._report import Report

DRIVER = "libcuda.so.1"
NOT_INITIALIZED = 3
UNTIL_STOPPED = f"{30 * 24 * 3600}s"


def cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL(DRIVER, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != NOT_INITIALIZED)


def arm() -> str:
    """Returns what stands in the way of recording, if anything."""
    if tool := os.environ.get("CUDA_INJECTION64_PATH"):
        if "libstreamcheck" not in tool:
            return f"this process runs under another tool, {tool}, and CUDA serves one at a time"
        if os.environ.get("STREAMCHECK_ARMED", "0") == "0":
            return "this process is being recorded already; start it without `streamcheck run`"
        return ""
    if cuda_has_started():
        return ("CUDA had started before streamcheck was imported, and takes a recorder only then. "
                "Put `import streamcheck` first, and in a notebook restart the kernel. Or start "
                "Python with `streamcheck run --armed`.")
    try:
        exports = shlex.split(output_of("env", "--armed"))
    except Error as error:
        return str(error)
    for word in exports[1::2]:
        name, _, value = word.partition("=")
        os.environ[name] = value
    return ""


OBSTACLE = arm()


def start_cuda() -> None:
    """The driver loads the recorder as it starts. This makes no context."""
    try:
        status = ctypes.CDLL(DRIVER).cuInit(0)
    except OSError as error:
        raise Error(f"there is no NVIDIA driver here: {error}") from None
    if status != 0:
        raise Error(f"CUDA did not start, with error {status}; `streamcheck doctor` says why")


class Run:
    """A recording. `trace` is its file."""

    def __init__(self, output: str | os.PathLike[str] | None) -> None:
        if output is None:
            self._folder = tempfile.TemporaryDirectory(prefix="streamcheck-")
            output = Path(self._folder.name) / "trace.sqlite"
        self.trace = Path(output).absolute()
        self._has_ended = False

    def report(self, *options: str) -> Report:
        """`options` are those of `streamcheck report`, such as "--range=epoch"."""
        if not self._has_ended:
            raise Error("there is no trace yet; ask for the report after the `with` block")
        return Report(self, options)


@contextmanager
def record(output: str | os.PathLike[str] | None = None, *, force: bool = False) -> Iterator[Run]:
    """Records the `with` block, in all threads and in armed child processes.

    Without `output`, the trace lasts as long as the run and its reports. `force` replaces a file.
    """
    if OBSTACLE:
        raise Error(OBSTACLE)
    start_cuda()
    run = Run(output)
    command = [executable(), "attach", str(os.getpid()), "--armed-only",
               "--duration", UNTIL_STOPPED, "--output", str(run.trace).replace("%", "%%"),
               *(["--force"] if force else [])]
    # In a session of its own, so that Ctrl-C is the program's to handle.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, encoding="utf-8", errors="replace",
                          start_new_session=True) as attach:
        assert attach.stderr
        try:
            said = ""
            while not (line := attach.stderr.readline()).startswith("streamcheck: recording "):
                if not line:
                    raise Error(said.strip())
                said += line
            yield run
        finally:
            with suppress(ProcessLookupError):
                attach.send_signal(signal.SIGINT)
            said = attach.stderr.read()
            run._has_ended = True
    if attach.returncode != 0:
        raise Error(said.strip())
