"""Traces that are packed, that come through a pipe, or that are another tool's own."""

import gzip
import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import kineto
from harness import STREAMCHECK, execute, fixture, report, streamcheck, words

TRACES = {"own": lambda: fixture("format-1/null_stream"),
          "nsys": lambda: fixture("nsys/null_kernel"),
          "kineto": lambda: Path(kineto.write(kineto.synced_kernels()))}


def zstd(content):
    return subprocess.run(["zstd"], input=content, stdout=subprocess.PIPE, check=True).stdout


PACKINGS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstd,
            "two frames": lambda content: zstd(content[:99]) + zstd(content[99:])}


@pytest.fixture(autouse=True)
def no_copy_is_left(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("copies")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert os.listdir(folder) == []


def facts(result):
    return result["window_ns"], result["streams"], [
        (one["cause"], one["gain_ns"], one["sites"]) for one in result["findings"]]


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("kind", TRACES)
def test_any_format_in_any_packing_from_a_file_or_a_pipe(kind, packing):
    trace = TRACES[kind]()
    Path("packed").write_bytes(PACKINGS[packing](trace.read_bytes()))
    expected = facts(report(trace))
    assert expected[2] and facts(report("packed")) == expected
    for line in 'cat packed | "$@" -', '"$@" <(cat packed)':
        said = execute("bash", "-c", line, "", STREAMCHECK, "report", "--why-serialized",
                       "--format=json").stdout
        assert facts(json.loads(said)) == expected


@pytest.mark.parametrize("packing", ["gzip", "zstd"])
@pytest.mark.parametrize("kind", TRACES)
def test_a_packed_file_that_is_cut_short(kind, packing):
    Path("packed").write_bytes(PACKINGS[packing](TRACES[kind]().read_bytes())[:-30])
    assert packing in streamcheck("report", "packed", status=2).stderr


def test_a_folder_of_packed_traces():
    os.mkdir("job")
    for rank, (suffix, pack) in enumerate([("gz", gzip.compress), ("zst", zstd)]):
        trace = kineto.write(kineto.synced_kernels(), distributedInfo={"rank": rank})
        Path(f"job/{rank}.json.{suffix}").write_bytes(pack(Path(trace).read_bytes()))
    assert len(report("job")["processes"]) == 2


def test_nvprof_is_refused_by_name():
    with closing(sqlite3.connect("run.nvvp")) as db:
        db.executescript("CREATE TABLE StringTable(_id_, value);"
                         "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(_id_, cbid, start, end)")
    said = words(streamcheck("report", "run.nvvp", status=2).stderr)
    assert "nvprof" in said and "`streamcheck run`" in said


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_an_xplane_profile_is_refused_by_name(pack):
    Path("profile").write_bytes(pack(b"\n\x91\x40\x08\x01\x12\x0d/device:GPU:0\x1a\x00"))
    assert "XPlane" in streamcheck("report", "profile", status=2).stderr


@pytest.fixture
def nsys(monkeypatch):
    """Writes an `nsys` that runs a line of shell, as the only one on the PATH."""
    os.mkdir("bin")
    Path("run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 1")

    def install(line):
        Path("bin/nsys").write_text(f"#!/bin/sh\n{line}\n")
        Path("bin/nsys").chmod(0o755)

    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    return install


def test_an_nsys_report_gets_the_command_that_exports_it(nsys):
    said = words(streamcheck("report", "run.nsys-rep", status=2).stderr)
    assert "nsys export --type sqlite 'run.nsys-rep'" in said


def test_an_nsys_report_is_exported_where_nsys_is_installed(nsys):
    export = fixture("nsys/null_kernel")
    nsys(f'[ "$1 $2 $3 $4" = "export --type sqlite --output" ] && /bin/cp {export} "$5"')
    assert facts(report("run.nsys-rep")) == facts(report(export))
    nsys("echo The report is of a newer version; exit 1")
    assert "of a newer version" in words(streamcheck("report", "run.nsys-rep", status=2).stderr)
