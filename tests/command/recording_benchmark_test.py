"""The parts of the recording benchmark that need no GPU."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness import ROOT, SCENES, TESTS, execute, record

sys.path.append(str(TESTS.parent / "bench"))
from recording import check_recordings  # noqa: E402
from turn_taking import Pool, Way  # noqa: E402

pytestmark = pytest.mark.of_the_build

# Its way is its first argument. One process of the way "frail" ends at its first real turn.
PROGRAM = ["sh", "-c", """
echo "this is $0"
while read -r name count; do
  [ "$0 $name" = "frail work" ] && mkdir ended && exit
  echo "work took $((count * ${#0})) ms"
done"""]


def way(name, **options):
    return Way(lambda command: [*command, name], **options)


def test_each_way_gets_its_own_time_and_a_process_that_ends_is_named(capsys):
    with closing(Pool(PROGRAM, "warm-up 1", copies=3, rounds=2)) as pool:
        pool.start({"on": way("on", proof="this is on"), "frail": way("frail")})
        timings = pool.time("work 10", ["on", "frail"])
    assert {name: timing.median for name, timing in timings.items()} == {"on": 20, "frail": 50}
    assert capsys.readouterr().err.count("a process of frail ended in work 10") == pool.lost == 1


def test_a_tracer_that_did_not_load_is_not_timed():
    with closing(Pool(PROGRAM, "warm-up 1", copies=1, rounds=1)) as pool:
        with pytest.raises(SystemExit, match="floor did not start"):
            pool.start({"floor": way("floor", proof="the floor is on")})


def test_a_recording_must_be_there_and_whole(stand_in):
    trace = Path("trace.sqlite")
    with pytest.raises(SystemExit, match="left no recording"):
        check_recordings([trace])
    record(SCENES, "work")
    check_recordings([trace])
    with closing(sqlite3.connect(trace)) as db, db:
        db.execute("UPDATE processes SET complete = 0")
    with pytest.raises(SystemExit, match="cut short"):
        check_recordings([trace])


def test_the_floor_loads(stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", str(ROOT / "libexec/streamcheck/bench/libfloor.so"))
    monkeypatch.setenv("FLOOR", "kernels copies peers subscriber callbacks")
    assert execute(SCENES, "work").stdout == "the floor is on\nworked\n"
