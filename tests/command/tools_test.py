"""`why`, `export`, `diff`, `check` and completion."""

import csv
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kineto
from harness import ROOT, STREAMCHECK, execute, fixture, query, report, streamcheck, words

WORK = ["--range", "work"]


def own(name):
    return fixture("format-1/" + name)


def changed(name, sql):
    path = own(name).rename("changed.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    return path


@pytest.mark.parametrize("name, reason, line", [
    ("null_stream", "take turns", 25), ("host_sync", "waiting in a sync", 13),
    ("event_wait", "wait for an event", 16), ("alloc_in_loop", "in a free", 14)])
@pytest.mark.parametrize("second", [[], ["--with", "compute"]])
def test_why_leads_to_the_line(name, reason, line, second):
    said = words(streamcheck("why", own(name), *WORK, "--kernel", "compute", *second).stdout)
    assert reason in said and f"{name}.cu:{line}" in said


@pytest.mark.parametrize("name, ops, answer", [
    ("host_sync.fixed", (1, 2), "did overlap"), ("short_kernels", (5, 6), "the same stream"),
    ("sliced_add", (2, 9), "were free to overlap")])
def test_why_two_operations_did_not_overlap(name, ops, answer):
    assert answer in words(streamcheck("why", own(name), "--op", ops[0], "--with", ops[1]).stdout)


def test_why_picks_a_usual_wait_of_the_main_loop_and_not_the_longest_of_the_run():
    events = []
    for step in range(12):
        at = 1000 * step + 50_000 * (step > 0)
        events += [
            kineto.event("cuda_runtime", "cudaLaunchKernel", at, 3, correlation=2 * step + 1),
            kineto.event("kernel", "compute", at + (5 if step else 49_000), 900, device=0, stream=7,
                         correlation=2 * step + 1, grid=[1, 1, 1], block=[32, 1, 1]),
            kineto.event("cuda_runtime", "cudaDeviceSynchronize", at + 4, 905 if step else 49_900,
                         correlation=2 * step + 2)]
    trace = kineto.write(events)
    said = streamcheck("why", trace, "--kernel", "compute").stdout
    assert said in [streamcheck("why", trace, "--op", op).stdout for op in range(1, 12)]


def test_why_suggests_a_name():
    trace = own("null_stream")
    assert "'compute'" in streamcheck("why", trace, "--kernel", "compuet", status=2).stderr
    assert "numbered 0 to 65" in streamcheck("why", trace, "--op", "66", status=2).stderr


@pytest.mark.parametrize("name", ["null_stream", "features.graph"])
def test_perfetto_has_tracks_that_nest_and_arrows_that_join(name):
    streamcheck("export", own(name), "-o", "out.json")
    events = json.loads(Path("out.json").read_text())["traceEvents"]
    work = [event for event in events if event.get("cat") in ("kernel", "wait")]
    assert sum(event["cat"] == "kernel" for event in work) == report()["devices"][0]["kernels"]
    ends = {}
    for event in sorted(work, key=lambda event: event["ts"]):
        assert event["ts"] >= ends.get(event["tid"], 0) - 1e-6
        ends[event["tid"]] = event["ts"] + event["dur"]
    starts, finishes = ({event["id"] for event in events if event["ph"] == ph} for ph in "sf")
    assert starts == finishes and len(starts) > 30
    assert "work" in [event["name"] for event in events if event.get("cat") == "nvtx"]
    assert ("wait: null-stream" in [event["name"] for event in work]) == (name == "null_stream")


def test_perfetto_keeps_nanoseconds_and_nests_ranges_that_cross():
    trace = changed("null_stream", "INSERT INTO ranges (process, thread, start, duration, name) "
                    "SELECT process, thread, start - 999, duration / 2, 'crossing' FROM ranges")
    streamcheck("export", trace, "-o", "out.json")
    slices = [event for event in json.loads(Path("out.json").read_text())["traceEvents"]
              if event["ph"] == "X"]
    open_ends = {}
    # As Perfetto reads them: in whole nanoseconds, and those of one start in the file's order.
    for event in sorted(slices, key=lambda event: event["ts"]):
        start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
        ends = open_ends.setdefault((event["pid"], event["tid"]), [])
        ends[:] = [end for end in ends if end > start]
        assert all(start + length <= end for end in ends), event
        ends.append(start + length)
    assert {"work", "crossing"} <= {event["name"] for event in slices}
    assert sorted(round(event["dur"] * 1000) for event in slices if event["cat"] == "kernel") == [
        length for (length,) in query("SELECT duration FROM kernels ORDER BY 1", trace)]


def test_the_csv_adds_up_to_the_report():
    streamcheck("export", own("sliced_add"), "-o", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    (device,) = report()["devices"]
    lengths = [(int(row["end_ns"]) - int(row["start_ns"]), int(row["copies"])) for row in rows]
    assert sum(length for length, _ in lengths) == device["overlap_ns"] > 0
    assert sum(length for length, copies in lengths if copies > 1) == device["copy_copy_ns"]


def diff(*arguments):
    return json.loads(streamcheck("diff", "--format=json", *WORK, *arguments).stdout)


def statuses(result):
    return [(change["status"], change["cause"]) for change in result["findings"]]


def test_diff_sets_the_prediction_beside_the_gain():
    before, after = own("null_stream"), own("null_stream.fixed")
    os.utime(before, (0, 0))
    result = diff()
    assert statuses(result) == [("gone", "null-stream")]
    assert result["gained_ns"] == pytest.approx(result["predicted_low_ns"], rel=0.02)
    assert statuses(diff(after, before)) == [("new", "null-stream")]
    assert "Lost 24" in streamcheck("diff", *WORK, after, before).stdout


@pytest.mark.parametrize("change, expected", [
    ("UPDATE symbols SET line = line + 9; UPDATE sources SET line = line + 9", ["same"]),
    ("UPDATE symbols SET function = 'other' WHERE function = 'main'", ["gone", "new"]),
    ("DELETE FROM kernels WHERE rowid > 30; DELETE FROM ranges;"
     "INSERT INTO ranges SELECT 0, thread, min(start), 9e6, 'work' FROM calls"
     " WHERE correlation IN (SELECT correlation FROM kernels WHERE rowid > 2)", ["changed"])])
def test_diff_matches_findings_although_lines_moved(change, expected):
    after = changed("null_stream", change)
    assert [status for status, _ in statuses(diff(own("null_stream"), after))] == expected


def test_diff_compares_the_steps_of_the_same_loop():
    result = json.loads(streamcheck(
        "diff", "--format=json", own("short_kernels"), own("short_kernels.fixed")).stdout)
    assert result["per_step"] and result["comparable"]
    whole = diff("short_kernels.sqlite", "short_kernels.fixed.sqlite")
    assert result["before"]["time_ns"] / result["after"]["time_ns"] == pytest.approx(
        whole["before"]["time_ns"] / whole["after"]["time_ns"], rel=0.15)


def test_diff_says_when_the_second_trace_has_no_such_loop():
    traces = own("train_loop"), own("host_sync")
    assert not json.loads(streamcheck("diff", "--format=json", *traces).stdout)["comparable"]
    said = streamcheck("diff", *traces).stdout
    assert "I cannot tell" in said and "Gained" not in said


def violated(trace, *flags):
    done = streamcheck("check", "--format=json", *flags, trace, status=None)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["passed"] else 1)
    return [violation["rule"] for violation in result["violations"]]


@pytest.mark.parametrize("name, flags, rules", [
    ("nsys/null_kernel", [], ["max-gain", "null-stream"]),
    ("nsys/null_kernel.twin", [], []),
    ("format-1/train_prefetch", ["--fail-on", "lazy-loading"], []),
    ("format-1/train_prefetch", ["--fail-on", "lazy-loading", "--paid-once"], ["lazy-loading"]),
    ("nsys/null_kernel.twin", ["--fail-on", "any-pageable-copy"], ["any-pageable-copy"]),
    ("nsys/null_kernel.twin", ["--fail-on", "any-pageable-copy", *WORK], []),
    ("format-1/null_stream", ["--fail-on", "host-sync,null-stream"], ["null-stream"]),
    ("format-1/null_stream", ["--max-gain", "80", *WORK], []),
    ("format-1/null_stream", ["--min-overlap", "50"], ["min-overlap"]),
    ("format-1/null_stream.fixed", ["--min-overlap", "50"], []),
    ("format-1/null_stream.non-blocking", ["--fail-on", "null-stream", *WORK], []),
    ("format-1/null_stream.non-blocking", ["--fail-on", "any-null-stream", *WORK],
     ["any-null-stream"]),
    ("format-1/polling_loop", ["--fail-on", "any-host-sync", *WORK], ["any-host-sync"] * 2)])
def test_check(name, flags, rules):
    assert violated(fixture(name), *flags) == rules


@pytest.mark.parametrize("rule", ["any-null-stream", "null-stream", "stack-growth"])
def test_check_does_not_pass_a_rule_that_the_trace_cannot_show(rule):
    trace = kineto.write(kineto.synced_kernels())
    assert "cannot be checked" in streamcheck("check", trace, "--fail-on", rule, status=2).stderr


@pytest.mark.parametrize("change, reason", [
    ("UPDATE processes SET complete = 0", "cut short"),
    ("DELETE FROM calls WHERE correlation IN (SELECT correlation FROM kernels WHERE rowid > 9)",
     "no record of the call"),
    ("UPDATE kernels SET start = start + 2000000 * rowid WHERE rowid > 2;"
     "DELETE FROM calls WHERE start > (SELECT max(start) FROM calls"
     " WHERE correlation IN (SELECT correlation FROM kernels))", "nothing in the trace says")])
def test_check_does_not_pass_a_trace_that_could_hide_a_fault(change, reason):
    assert violated(own("host_sync.fixed"), *WORK) == []
    said = streamcheck("check", changed("host_sync.fixed", change), *WORK, status=2).stderr
    assert reason in words(said)


def test_a_violation_in_a_trace_that_was_cut_short_still_fails():
    trace = changed("null_stream", "UPDATE processes SET complete = 0")
    assert violated(trace, "--fail-on=null-stream") == ["null-stream"]


@pytest.mark.parametrize("text, ignored", [
    ("null-stream", True), ("* file null_*.cu function main # logging", True),
    ("\ufeff# intended\r\n \t null-stream   file  null_stream.cu \r\n\r\n", True),
    ("# intended\rnull-stream\r", True),
    ("null-stream file stream.cu", False), ("null-stream library cuBLAS", False),
    ("host-sync", False)])
def test_the_ignore_file(text, ignored):
    Path("ignore").write_bytes(text.encode())
    done = streamcheck("check", own("null_stream"), *WORK, "--ignore", "ignore",
                       status=0 if ignored else 1)
    assert ("matches nothing" in words(done.stdout)) != ignored


def test_a_path_longer_than_a_line_stays_whole():
    path = Path("folder" * 20) / "ignore"
    path.parent.mkdir()
    path.write_text("host-sync")
    done = streamcheck("check", own("null_stream"), *WORK, "--ignore", path, status=1)
    assert f"{path}:1:" in done.stdout.split()


@pytest.mark.parametrize("text, reason", [
    ("\nnul-stream", "line 2"), ("* folder x", "'folder'"), ("* file", "'file'")])
def test_a_bad_ignore_file_is_refused(text, reason):
    Path("ignore").write_text(text)
    assert reason in streamcheck("check", own("null_stream"), "--ignore=ignore", status=2).stderr


def test_sarif_points_at_the_line():
    said = streamcheck("check", own("null_stream"), "--fail-on=null-stream", "--format=sarif",
                       status=1).stdout
    (run,) = json.loads(said)["runs"]
    assert run["tool"]["driver"]["rules"] == [{"id": "null-stream"}]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "null_stream.cu"}, "region": {"startLine": 25}}


def test_sarif_places_a_violation_without_a_line_at_the_trace():
    said = streamcheck("check", fixture("nsys/null_kernel"), "--format=sarif", status=1).stdout
    assert [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            for result in json.loads(said)["runs"][0]["results"]] == ["null_kernel.sqlite"] * 2


@pytest.mark.parametrize("typed, offered", [
    ("rep", "report"), ("report --why", "--why-serialized"), ("explain nul", "null-stream"),
    ("check --format sa", "sarif"), ("check --fail-on any-h", "any-host-sync")])
def test_completion(typed, offered):
    script = (f'source "$0"; COMP_WORDS=("$1" {typed}); COMP_CWORD={len(typed.split())};'
              '_streamcheck; echo "${COMPREPLY[*]}"')
    completion = ROOT / "share/bash-completion/completions/streamcheck"
    assert execute("bash", "-c", script, completion, STREAMCHECK).stdout.split() == [offered]
