"""Safety and races on real recordings of applications, made with `run --data`."""

import json
from pathlib import Path

import pytest

from harness import causes, fixture, report, streamcheck, words


def application(name):
    return fixture("format-1/" + name)


# The speed-ups were measured without the recorder, with each fix made as it is worded.
@pytest.mark.parametrize("name, cause, safety, said, measured", [
    ("needed_sync", "host-sync", "needed", "cannot just go", 1.33),
    ("needless_sync", "host-sync", "no-conflict-seen", "drop the sync", 1.07),
    ("staging_refill", "pageable-memory", "needed", "it needs two", 1.80),
    ("independent_kernels", "single-stream", "no-conflict-seen", "6 chains", 5.77),
    ("graph_of_one_chain", "single-stream", "needed", "branches", 1.98),
    ("constant_upload", "redundant-copy", "no-conflict-seen", "upload it once", 2.59)])
def test_the_first_fix_is_safe_and_priced(name, cause, safety, said, measured):
    first = report(application(name))["findings"][0]
    assert (first["cause"], first["safety"]) == (cause, safety)
    assert said in first["fix"]
    assert bool(first["conflicts"]) == (safety == "needed")
    assert first["speedup"] == pytest.approx(measured, rel=0.2)
    streamcheck("check", "--fail-on", "possible-race", application(name))


def test_a_conflict_names_the_buffer_and_both_uses():
    (conflict,) = report(application("needed_sync"))["findings"][0]["conflicts"]
    assert (conflict["buffer"]["bytes"], conflict["buffer"]["memory"]) == (4, "pinned")
    assert (conflict["first"]["writes"], conflict["first"]["site"]["file"]) == (True, "waits.cu")
    assert (conflict["second"]["name"], conflict["second"]["writes"]) == ("host", False)
    assert conflict["sureness"] == "certain"


@pytest.mark.parametrize("name", ["needed_null_stream", "dependent_kernels",
                                  "small_upload_behind_bulk"])
def test_an_order_that_the_data_needs_is_no_finding(name):
    result = report(application(name))
    assert result["verdict"] == "nothing-to-gain"
    assert not {"null-stream", "single-stream"} & set(causes(result))
    streamcheck("check", "--fail-on", "possible-race", application(name))


@pytest.mark.parametrize("name, sureness", [
    ("needed_sync", "certain"), ("staging_refill", "certain"), ("needed_null_stream", "likely"),
    ("dependent_kernels", "likely")])
def test_a_tempting_change_is_a_race(name, sureness):
    done = streamcheck("check", "--fail-on", "race", "--format", "json",
                       application(name + ".tempting"), status=1)
    assert {race["conflict"]["sureness"] for race in json.loads(done.stdout)["violations"]} == {
        sureness}


def test_a_race_that_is_meant_can_be_ignored():
    Path("ignore").write_text("race function dependent_kernels\n")
    streamcheck("check", "--fail-on", "race", "--ignore", "ignore",
                application("dependent_kernels.tempting"))


def test_a_default_recording_says_that_the_host_was_not_checked():
    done = streamcheck("check", "--fail-on", "race", fixture("format-1/redundant_copy"))
    assert "only checked with `run --data`" in words(done.stdout + done.stderr)


@pytest.mark.parametrize("name", ["format-1/null_stream", "nsys/null_kernel"])
def test_a_trace_without_addresses_has_no_safety_and_passes_no_race_check(name):
    assert report("--range", "work", fixture(name))["findings"][0]["safety"] == "unknown"
    done = streamcheck("check", "--fail-on", "race", fixture(name), status=2)
    assert "the trace has no addresses" in words(done.stderr)
