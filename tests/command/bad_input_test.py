"""Bad input gets a right report with a warning, or status 2 and the cause. It is never changed."""

import gzip
import json
import os
import resource
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import kineto
from harness import DEADLINE, STREAMCHECK, fixture, report, streamcheck, words

READERS = [["report"], ["report", "--why-serialized"], ["report", "--format=html"], ["check"],
           ["why", "--op=3"], ["export", "-o", "-"]]


def cap_memory():
    """AddressSanitizer cannot start under a cap: it reserves terabytes."""
    if b"__asan_init" not in STREAMCHECK.read_bytes():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))


def altered(sql):
    trace = fixture("format-1/null_stream")
    with closing(sqlite3.connect(trace)) as db:
        db.executescript(sql)
    return trace


def bomb(start, filler):
    return gzip.compress(start) + gzip.compress(filler * (1 << 20)) * 4096


REFUSED = {
    "empty": (lambda: b"", "it is empty"),
    "foreign": (lambda: b"\x7fELF" + bytes(100), "not a trace"),
    "truncated": (lambda: altered("").read_bytes()[:9000], "cut short"),
    "other database": (lambda: altered("PRAGMA application_id = 1").read_bytes(), "not a trace"),
    "newer": (lambda: altered("PRAGMA user_version = 2").read_bytes(), "newer streamcheck"),
    "no work": (lambda: altered("DELETE FROM kernels").read_bytes(), "no GPU work"),
    "table missing": (lambda: altered("DROP TABLE calls").read_bytes(), "calls"),
    "endless view": (lambda: altered(
        "DROP TABLE ranges; CREATE VIEW ranges AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT"
        " 1 FROM n) SELECT 0 process, 0 thread, 0 start, 1 duration, 'x' name FROM n").read_bytes(),
        "damaged"),
    "computed column": (lambda: altered(
        "ALTER TABLE ranges DROP COLUMN name;"
        "ALTER TABLE ranges ADD COLUMN name AS (hex(zeroblob(400000000)))").read_bytes(),
        "ranges.name is computed"),
    "long default": (lambda: altered(
        "ALTER TABLE ranges DROP COLUMN name;"
        f"ALTER TABLE ranges ADD COLUMN name DEFAULT '{'a' * 100_000}'").read_bytes(),
        "ranges.name is computed"),
    "virtual table": (lambda: altered(
        "DROP TABLE problems; CREATE VIRTUAL TABLE problems USING fts5(process, message)"
    ).read_bytes(), "no such module"),
    "other JSON": (lambda: b'{"a": 1}', "no traceEvents"),
    "cut JSON": (lambda: json.dumps(kineto.synced_kernels()).encode()[:-40], "cut short"),
    "cut gzip": (lambda: gzip.compress(json.dumps(kineto.synced_kernels()).encode())[:-30], "gzip"),
    "deep JSON": (lambda: b"[" * 1_000_000, "64 deep"),
    "bomb of one name": (lambda: bomb(b'[{"name": "', b"a"), "gzip bomb"),
    "one huge name": (lambda: b'[{"name": "' + b"a" * (65 << 20), "64 MiB"),
    "bomb of values": (lambda: bomb(b'[{"a": [', b"1,"), "members"),
    "bomb of events": (lambda: bomb(b"[", b"{},"), "gzip bomb"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refusal(kind):
    content, reason = REFUSED[kind]
    Path("input").write_bytes(content())
    for reader in READERS[:2]:
        done = streamcheck(*reader, "input", status=2, preexec_fn=cap_memory)
        assert reason in words(done.stderr) and "input" in done.stderr
        assert "othing to gain" not in done.stdout


def test_what_is_no_file():
    for name, reason in (".", "folder"), ("/dev/zero", "nor a pipe"), ("absent", "No such file"):
        assert reason in streamcheck("report", name, status=2).stderr


@pytest.mark.parametrize("sql, warning", [
    ("UPDATE kernels SET shape = 999 WHERE rowid > 63", "3 records were left out"),
    ("UPDATE calls SET api = 9999 WHERE rowid = 20", "1 records were left out"),
    ("UPDATE kernels SET duration = -5 WHERE rowid > 64", "2 records were left out"),
    ("UPDATE kernels SET start = 9223372036854775807 WHERE rowid > 64", "times are impossible"),
    ("UPDATE calls SET duration = 9e18 WHERE rowid = 20", "times are impossible"),
    ("UPDATE kernels SET start = 0, duration = 0 WHERE rowid > 64", "2 records were left out"),
    ("UPDATE kernels SET correlation = 99999 WHERE rowid > 64", "the launch call is missing"),
    ("UPDATE processes SET complete = 0", "no end marker")])
def test_a_bad_row_is_counted_and_the_rest_is_explained(sql, warning):
    trace = altered(sql)
    result = report("--range", "work", trace)
    assert warning in " ".join(result["warnings"]).replace("record was", "records were")
    assert result["findings"][0]["cause"] == "null-stream"
    for reader in READERS:
        assert streamcheck(*reader, trace, status=None).returncode in (0, 1)


def test_cyclic_waits_end():
    trace = fixture("format-1/features.graph")
    with closing(sqlite3.connect(trace)) as db:
        db.executescript("INSERT INTO graph_edges SELECT process, later, earlier FROM graph_edges;"
                         "INSERT INTO graph_clones SELECT 0, original, node FROM graph_clones")
    assert report(trace)["devices"][0]["kernels"] == 33


@pytest.mark.parametrize("reader", READERS, ids=" ".join)
def test_names_stay_text(reader):
    bad = "CAST(x'611b5d303b62070dffc29b' AS TEXT)"
    trace = altered(f"UPDATE shapes SET name = {bad}; UPDATE sources SET text = {bad};"
                    f"UPDATE processes SET command = {bad}; INSERT INTO problems VALUES (0, {bad})")
    # As bytes, since text mode would turn a carriage return into a line feed.
    done = subprocess.run([STREAMCHECK, *reader, trace], capture_output=True, timeout=DEADLINE)
    said = (done.stdout + done.stderr).decode()
    assert done.returncode in (0, 1) and "]0;b" in said and not set("\x1b\x07\r\x9b") & set(said)


def test_what_a_later_release_adds_is_ignored():
    before = report(altered("SELECT 1"))
    assert report(altered("CREATE TABLE added (a); INSERT INTO added VALUES (1);"
                          "ALTER TABLE calls ADD COLUMN more DEFAULT 1;"
                          "ALTER TABLE ranges ADD COLUMN more DEFAULT 1")) == before


def test_a_file_that_a_trace_names_is_not_quoted():
    Path("secret").write_text("hunter2\n" * 99)
    trace = altered(f"DELETE FROM sources; UPDATE symbols SET file = '{Path.cwd()}/secret'")
    said = streamcheck("report", "--why-serialized", trace).stdout
    assert "secret:" in said and "hunter2" not in said


@pytest.mark.parametrize("sql", ["", "PRAGMA journal_mode = WAL"])
def test_reading_changes_nothing_even_in_an_odd_folder(sql):
    folder = Path("é 100%?#")
    folder.mkdir()
    trace = altered(sql).rename(folder / "a?mode=rw.sqlite")
    before = trace.read_bytes()
    folder.chmod(0o555)
    assert report(trace)["verdict"] == "serialized"
    assert trace.read_bytes() == before and os.listdir(folder) == [trace.name]


def test_a_trace_that_is_being_written_gives_what_is_committed():
    trace = altered("")
    with closing(sqlite3.connect(trace)) as db:
        db.execute("DELETE FROM kernels")
        assert report(trace)["devices"][0]["kernels"] == 66


def test_a_journal_cannot_have_another_file_deleted():
    trace = altered("")
    other = Path("other").resolve()
    other.write_text("mine")
    mark, name, page = bytes.fromhex("d9d505f920a163d7"), bytes(other), 4096
    header = mark + struct.pack(">5I", 0, 0, trace.stat().st_size // page, 512, page)
    Path(f"{trace}-journal").write_bytes(
        header.ljust(512, b"\0") + struct.pack(">I", (1 << 30) // page + 1) + name
        + struct.pack(">2I", len(name), sum(name)) + mark)
    assert "the journal beside it" in words(streamcheck("report", trace, status=2).stderr)
    assert other.read_text() == "mine"


@pytest.mark.parametrize("suffix", ["-journal", "-wal"])
def test_a_pipe_beside_a_trace_is_not_waited_for(suffix):
    trace = altered("")
    os.mkfifo(f"{trace}{suffix}")
    assert "not a regular file" in words(streamcheck("report", trace, status=2).stderr)


def test_a_link_gives_what_the_file_does():
    trace = altered("PRAGMA journal_mode = WAL")
    os.symlink(trace, "link.sqlite")
    with closing(sqlite3.connect(trace)) as db:
        db.executescript("DELETE FROM kernels WHERE rowid > 30")
        assert report("link.sqlite")["devices"][0]["kernels"] == 30
