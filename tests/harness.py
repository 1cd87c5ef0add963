"""Runs the built or installed product as a user would."""

import gzip
import importlib.util
import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
FIXTURES = TESTS / "fixtures"
# A build or an installed folder. The latter has these tests in libexec/streamcheck/tests.
ROOT = Path(os.environ.get("STREAMCHECK_ROOT") or (
    TESTS.parents[2] if TESTS.parent.parent.name == "libexec" else TESTS.parent / "build"))
STREAMCHECK = ROOT / "bin/streamcheck"
EXAMPLES = ROOT / "libexec/streamcheck/examples"
PROGRAMS = ROOT / "libexec/streamcheck/tests/programs"
# A build with a sanitizer, whose recorder, stand-in and test programs then replace ROOT's.
SANITIZED = os.environ.get("STREAMCHECK_SANITIZED")
RECORDER_ROOT = Path(SANITIZED or ROOT)
RECORDER = RECORDER_ROOT / "lib/libstreamcheck_injection.so"
SCENES = RECORDER_ROOT / "libexec/streamcheck/tests/programs/scenes"
STAND_IN = RECORDER_ROOT / "stand-in/libcuda.so.1"
# Only a hang takes this long.
DEADLINE = 120


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"no {module}")


def execute(*command, status=0, timeout=DEADLINE, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=timeout, **options)
    assert "Sanitizer" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def streamcheck(*arguments, **options):
    return execute(STREAMCHECK, *arguments, **options)


def run_line(*command, output="trace.sqlite", flags=()):
    swap = ["env", f"CUDA_INJECTION64_PATH={RECORDER}", f"NVTX_INJECTION64_PATH={RECORDER}"]
    words = [STREAMCHECK, "run", "-o", output, *flags, *(swap if SANITIZED else []), *command]
    return [str(word) for word in words]


def record(*command, output="trace.sqlite", flags=(), **options):
    return execute(*run_line(*command, output=output, flags=flags), **options)


def start(*command, **options):
    return subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True, **options)


def report(*arguments):
    return json.loads(
        streamcheck("report", "--why-serialized", "--format", "json", *arguments).stdout)


def query(sql, trace="trace.sqlite"):
    with closing(sqlite3.connect(Path(trace).resolve().as_uri() + "?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def fixture(name):
    """Unpacks a stored trace into the current folder."""
    path = Path(Path(name).name + ".sqlite")
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.sqlite.gz").read_bytes()))
    return path


def count(table, trace="trace.sqlite"):
    return query(f"SELECT count(*) FROM {table}", trace)[0][0]


def marked(source, mark):
    """The file's name and the number of its line that ends in `<- MARK`."""
    lines = Path(source).read_text().splitlines()
    (number,) = [i for i, line in enumerate(lines, 1) if line.endswith("<- " + mark)]
    return Path(source).name, number


def place(site):
    return site["file"], site["line"]


def causes(result):
    return [finding["cause"] for finding in result["findings"]]


def finding(result, cause):
    assert cause in causes(result), result["findings"]
    return result["findings"][causes(result).index(cause)]


def words(text):
    """Without the line breaks and indents of wrapping."""
    return " ".join(text.split())


def assert_whole(trace="trace.sqlite"):
    assert query("SELECT DISTINCT complete FROM processes", trace) == [(1,)]
    assert query("SELECT * FROM losses", trace) == []
    assert count("kernels", trace) > 0
    result = report(trace)
    assert result["unfinished_kernels"] == result["lost_kernels"] == []
