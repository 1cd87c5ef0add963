"""`try`, `apply` and their library."""

import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import (EXAMPLES, PROGRAMS, ROOT, SCENES, STREAMCHECK, TESTS, causes, execute, marked,
                     needs, place, query, record, report, start, streamcheck, words)

FIXABLE = PROGRAMS / "fixable"
LIBRARY = ROOT / "lib/libstreamcheck_intervene.so"
SAVED = "streamcheck-fixes-1.json"


def trial(*arguments, runs=2, **options):
    return json.loads(
        streamcheck("try", f"--runs={runs}", "--format=json", *arguments, **options).stdout)


def fix_of(result, cause):
    return next(fix for fix in result["fixes"] if fix["cause"] == cause)


def counting(*command):
    """It adds a byte to the file `runs` each time."""
    return ["sh", "-c", 'echo >> runs; exec "$@"', "sh", *command]


def runs():
    return len(Path("runs").read_text())


@pytest.mark.parametrize("scene, cause, mark", [
    ("frees", "alloc-in-loop", "frees"),
    ("pins", "pinning-in-loop", "pins"),
    ("pins registered", "pinning-in-loop", "registered"),
    ("default-stream", "null-stream", "default-stream"),
    ("syncs", "host-sync", "syncs"),
    ("syncs looked-up", "host-sync", "syncs"),
    ("syncs neighbour", "host-sync", "syncs"),
    ("syncs per-thread", "host-sync", "syncs"),
    ("downloads", "pageable-memory", "downloads"),
    ("uploads blocking", "blocking-copy", "blocking")])
def test_a_fix_overlaps_the_streams_and_keeps_the_results(cuda, scene, cause, mark):
    command = [FIXABLE, *scene.split()]
    result = trial(*command)
    fix = fix_of(result, cause)
    assert fix["results"] == "same", fix["reason"]
    assert marked(PROGRAMS / "fixable.cpp", mark) in map(place, fix["sites"])
    assert fix["predicted_speedup"] > 1.5 and not result["timed_with_recorder"]
    assert fix["measured_speedup_low"] <= fix["measured_speedup"] <= fix["measured_speedup_high"]

    # How much faster it was depends on the machine's load. The order of its work does not.
    if result["file"]:
        assert streamcheck("apply", SAVED, "--", *command).stdout == execute(*command).stdout
        record(STREAMCHECK, "apply", SAVED, *command)
        assert query("SELECT count(*) FROM kernels a JOIN kernels b ON a.start < b.start AND "
                     "b.start < a.start + a.duration")[0][0] > 0


def test_an_upload_is_staged_so_that_its_source_can_be_spoiled_at_once(cuda):
    fix = fix_of(trial("--force=pageable-memory", FIXABLE, "uploads"), "pageable-memory")
    assert (fix["change"], fix["results"]) == ("uploaded through pinned buffers", "same")


def test_a_python_line_is_changed_and_no_other(stand_in, python):
    source = TESTS / "recorder/syncing_program.py"
    fix = fix_of(trial("--verify=true", python, source), "host-sync")
    assert (place(fix["sites"][0]), fix["results"]) == (marked(source, "sync"), "same")


def test_a_needed_order_is_left_alone(cuda):
    result = trial(*counting(FIXABLE, "syncs", "needed"))
    fix = fix_of(result, "host-sync")
    assert (fix["results"], fix["measured_speedup"]) == ("not-tried", None)
    assert "the order is needed" in fix["reason"]
    assert cuda == "gpu" or runs() == 1


@pytest.mark.parametrize("scene, cause", [("syncs", "host-sync"),
                                          ("default-stream", "null-stream")])
def test_a_forced_fix_is_never_the_same(cuda, scene, cause):
    result = trial(f"--force={cause}", "--verify=true", FIXABLE, scene, "needed")
    assert fix_of(result, cause)["results"] in ("differ", "unverifiable")
    assert "race" in fix_of(result, cause)["reason"] and result["file"] is None


@pytest.mark.parametrize("scene, cause", [
    ("syncs read", "host-sync"), ("syncs neighbour-read", "host-sync"),
    ("syncs written", "host-sync"), ("syncs unrelated-wait", "host-sync"),
    ("downloads read", "pageable-memory")])
def test_a_result_that_the_host_reads_too_early_is_caught_although_the_hashes_agree(
        cuda, scene, cause):
    result = trial(f"--force={cause}", FIXABLE, *scene.split())
    assert fix_of(result, cause)["results"] == "unverifiable"
    assert "before any wait" in fix_of(result, cause)["reason"] and result["file"] is None


def test_a_kernel_that_reads_the_hosts_memory_leaves_a_removed_sync_unverifiable(stand_in):
    fix = fix_of(trial("--verify=true", FIXABLE, "syncs", "mapped"), "host-sync")
    assert fix["results"] == "unverifiable" and "mapped" in fix["reason"]


def test_other_bytes_in_a_download_differ_and_are_not_timed(stand_in):
    fix = fix_of(trial(FIXABLE, "frees", "unset"), "alloc-in-loop")
    assert (fix["results"], fix["measured_speedup"]) == ("differ", None)
    assert re.fullmatch(r"\d+ of 25 downloads changed", fix["reason"])


def test_a_program_that_differs_from_itself_is_unverifiable_unless_the_user_judges(stand_in):
    command = [FIXABLE, "syncs", "random"]
    result = trial(*command)
    assert fix_of(result, "host-sync")["results"] == "unverifiable" and result["keep"] == []
    assert fix_of(trial("--verify", "grep -q ^sum", *command), "host-sync")["results"] == "same"


def test_the_judge_must_accept_the_unchanged_program_and_can_reject_a_fix(stand_in):
    done = streamcheck("try", "--verify", "echo no; false", FIXABLE, "syncs", status=2)
    assert "rejects the unchanged program: it exited with 1: no" in words(done.stderr)
    timed_runs_fail = "echo >> runs; test $(wc -l < runs) -lt 6"
    result = trial("--verify", timed_runs_fail, FIXABLE, "syncs")
    assert fix_of(result, "host-sync")["results"] == "differ"


def test_a_program_that_downloads_nothing_is_unverifiable(stand_in):
    fix = fix_of(trial(sys.executable, TESTS / "recorder/syncing_program.py"), "host-sync")
    assert fix["results"] == "unverifiable" and "downloads nothing" in fix["reason"]


def test_it_says_how_often_it_will_run_the_program_and_gives_each_run_the_same_input(stand_in):
    Path("input").write_text("x")
    with open("input") as given:
        done = streamcheck("try", "--runs=3", "sh", "-c", 'cat >> runs; exec "$0" syncs', FIXABLE,
                           stdin=given)
    first, second = done.stderr.splitlines()[:2]
    assert "will run several times" in first and "may be wrong" in first
    most, more = (int(re.search(r"at most (\d+)", line)[1]) for line in (first, second))
    assert 12 <= runs() <= 1 + more <= most
    assert "fixable.cpp:" in done.stdout and "in source: drop the sync" in done.stdout


def when_changed(then, *command):
    script = f'case $STREAMCHECK_PLAN in *skip*) {then};; esac; exec "$@"'
    return ["sh", "-c", script, "sh", *command]


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def assert_ends(pid):
    deadline = time.monotonic() + 10
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(pid)


def test_a_run_that_hangs_is_ended_with_its_children(stand_in):
    hang = "setsid sleep 100 & echo $! > child; wait"
    fix = fix_of(trial("--timeout=3", *when_changed(hang, FIXABLE, "syncs")), "host-sync")
    assert fix["results"] == "differ" and "hung" in fix["reason"]
    assert_ends(Path("child").read_text().strip())


def test_other_output_than_the_unchanged_program_always_gives_is_not_the_same(stand_in):
    fix = fix_of(trial(*when_changed("echo WRONG", FIXABLE, "syncs")), "host-sync")
    assert fix["results"] == "unverifiable" and "its output changed" in fix["reason"]


def test_a_program_that_is_rebuilt_meanwhile_gets_no_verdict(stand_in):
    Path("start.sh").write_text(f'exec "{FIXABLE}" syncs\n')
    done = streamcheck("try", "--runs=2", *when_changed("echo >> start.sh", "sh", "start.sh"),
                       status=2)
    assert "changed while it was being tried" in words(done.stderr) and not Path(SAVED).exists()


def test_it_tells_of_a_failing_program_and_of_input_that_is_lost(stand_in):
    done = streamcheck("try", "sh", "-c", '"$0" default-stream needed; echo FAILED; exit 1',
                       FIXABLE, input="x")
    assert "exited with 1" in done.stderr and "FAILED" in done.stderr
    assert "its input will be empty" in done.stderr


def test_an_interrupt_ends_the_program_and_leaves_no_files(stand_in, tmp_path):
    (tmp_path / "temporary").mkdir()
    process = start(STREAMCHECK, "try", "sh", "-c", "echo $$; echo $$ > child; exec sleep 100",
                    env={**os.environ, "TMPDIR": str(tmp_path / "temporary")})
    while not Path("child").exists() or not Path("child").read_text():
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "stopped by signal" in process.communicate()[1] and process.returncode == 2
    assert_ends(Path("child").read_text().strip())
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_fix_that_slows_the_whole_program_is_not_kept(stand_in):
    said = streamcheck("try", "--runs=2", *when_changed("sleep 1", FIXABLE, "syncs")).stdout
    assert "whole run: slower" in said and "Nothing to keep" in said
    assert not Path(SAVED).exists()


def test_several_processes_are_timed_under_the_recorder(stand_in):
    result = trial("sh", "-c", '"$0" next-symbol; "$0" syncs', FIXABLE)
    assert result["timed_with_recorder"] and fix_of(result, "host-sync")["measured_speedup"]


def test_a_setting_is_measured_and_kept(stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    done = streamcheck("try", "--", SCENES, "four-streams", 1)
    assert "Keep:\n  export CUDA_LAUNCH_BLOCKING=0\n" in done.stdout
    record(SCENES, "four-streams", 1)
    assert causes(report())[0] == "launch-blocking"
    assert "streamcheck try" in streamcheck("report", "--why-serialized").stdout


def test_a_setting_that_the_program_overrides_is_not_kept(stand_in):
    said = streamcheck("try", "env", "CUDA_LAUNCH_BLOCKING=1", SCENES, "four-streams", 1).stdout
    assert "measured:  faster" not in said and "Nothing to keep" in said


def test_a_setting_that_changes_the_status_is_an_error(stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    script = '"$0" four-streams 1; test $CUDA_LAUNCH_BLOCKING = 1'
    done = streamcheck("try", "sh", "-c", script, SCENES, status=2)
    assert "with CUDA_LAUNCH_BLOCKING=0 the program exited with 1" in words(done.stderr)
    assert "results:   differ" in done.stdout


def test_with_nothing_to_try_it_runs_once(stand_in):
    done = streamcheck("try", *counting(FIXABLE, "default-stream", "needed"))
    assert "Nothing to try" in done.stdout and runs() == 1


@pytest.mark.parametrize("flag, message", [
    ("--force=host-snc", "host-sync"), ("--save=input", "input exists"),
    ("--save=nowhere/fixes.json", "nowhere/fixes.json")])
def test_a_bad_option_is_refused_before_any_run(flag, message):
    Path("input").write_text("mine")
    assert message in streamcheck("try", flag, *counting("true"), status=2).stderr
    assert not Path("runs").exists() and Path("input").read_text() == "mine"


@pytest.fixture
def tried(stand_in):
    """A copy of the program, whose whole run is so much slower unchanged that its fix is kept."""
    shutil.copy(FIXABLE, "program")
    Path("start").write_text('#!/bin/sh\ncase $STREAMCHECK_PLAN in *skip*) ;; *) sleep 0.1;; esac\n'
                             'exec ./program "$@"\n')
    Path("start").chmod(0o755)
    assert trial("./start", "syncs", runs=5)["file"] == SAVED


# The one after the loop, and one at exit for each stream.
SYNCS_LEFT = 5


def loop_syncs():
    return query("SELECT count(*) FROM calls JOIN apis USING (process, api) "
                 "WHERE kind = 'stream-sync'")[0][0]


def test_apply_changes_calls_with_no_recording_and_passes_the_status_on(tried):
    before = set(Path().iterdir())
    assert streamcheck("apply", SAVED, "--", "./start", "syncs").stdout.startswith("sum")
    done = streamcheck("apply", SAVED, "./start", "no such scene", status=2)
    assert "verified with other arguments: ./start syncs" in done.stderr
    assert set(Path().iterdir()) == before
    record(STREAMCHECK, "apply", SAVED, "./start", "syncs")
    assert loop_syncs() == SYNCS_LEFT


def test_apply_reads_the_file_as_an_editor_saves_it(tried):
    Path("edited").write_bytes(b"\xef\xbb\xbf" + Path(SAVED).read_bytes().replace(b"\n", b"\r\n"))
    record(STREAMCHECK, "apply", "edited", "./start", "syncs")
    assert loop_syncs() == SYNCS_LEFT


def test_apply_refuses_another_binary(tried):
    assert "not the program that was tried" in streamcheck("apply", SAVED, "true", status=2).stderr
    Path("other.py").write_text("pass")
    assert "other.py is not" in streamcheck("apply", SAVED, "./start", "other.py", status=2).stderr
    with open("program", "ab") as program:
        program.write(b"\0")
    assert "has changed since" in words(streamcheck("apply", SAVED, "./start", status=2).stderr)

    # Where only the running program shows which file it is, the library refuses.
    Path("other").mkdir()
    shutil.move("program", "other")
    os.chdir("other")
    done = record(STREAMCHECK, "apply", f"../{SAVED}", "../start", "syncs")
    assert "is not the file that was tried" in done.stderr and loop_syncs() == 25


@pytest.mark.parametrize("text, message", [
    ("", "parse error"), ("[]", "not a file of fixes"), ('{"streamcheck_fixes": 2}', "newer"),
    ('{"streamcheck_fixes": "1"}', "must be number"),
    ('{"streamcheck_fixes": 1}', "'program' not found"),
    ('{"streamcheck_fixes": 1, "program": "", "files": {}, "changes": [], '
     '"settings": {"CUDA_MODULE_LOADING": "eager"}}', "to 'EAGER', not 'eager'"),
    ('{"streamcheck_fixes": 1, "program": "", "files": {}, "changes": [], '
     '"settings": {"PATH": "/"}}', "PATH is not a setting"),
    ('{"streamcheck_fixes": 1, "program": "", "files": {}, "settings": {}, '
     '"changes": [{"do": "fly"}]}', 'cannot be "fly"')])
def test_apply_names_what_is_wrong_with_its_file(text, message):
    Path("fixes.json").write_text(text)
    assert message in words(streamcheck("apply", "fixes.json", "true", status=2).stderr)


def test_the_library_leaves_a_lookup_about_its_caller(stand_in):
    done = execute(FIXABLE, "next-symbol", env={**os.environ, "LD_PRELOAD": str(LIBRARY)})
    assert done.stdout.splitlines()[0] == str(LIBRARY)


def test_run_never_loads_the_library(stand_in):
    record(FIXABLE, "syncs")
    assert [path for (path,) in query("SELECT path FROM modules") if "intervene" in path] == []


@pytest.mark.gpu
@pytest.mark.parametrize("command, names", [
    ([PROGRAMS / "features", "--two-settings"], ["lazy-loading", "shared-connection"]),
    ([EXAMPLES / "pool_release"], ["pool-release"]),
    ([EXAMPLES / "stream_priority"], ["stream-priority"])],
    ids=["two-settings", "pool", "priority"])
def test_a_fix_that_removes_no_order_on_a_gpu(command, names):
    result = trial("--range=work", *command)
    assert max(fix_of(result, name)["measured_speedup"] for name in names) > 1.05


@pytest.mark.gpu
@needs("torch")
def test_a_sync_of_pytorch():
    source = TESTS / "gpu/torch_syncs.py"
    fix = fix_of(trial(sys.executable, source, timeout=300), "host-sync")
    print(fix)
    assert (place(fix["sites"][0]), fix["results"]) == (marked(source, "sync"), "same")
    assert fix["measured_speedup"] > 1.2
