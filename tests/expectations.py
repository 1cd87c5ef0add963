"""What each real program must be told. The GPU suite records them; other tests read fixtures."""

import json

from harness import TESTS, causes, finding, marked, place, report, streamcheck

# From the checkout, or else from the installed folder.
EXAMPLE_SOURCES = TESTS.parent / "examples"
FEATURES_SOURCE = TESTS / "programs/features.cu"
BRANCHES_SOURCE = TESTS / "gpu/torch_branches.py"
RANKS_SOURCE = TESTS / "gpu/torch_ranks.py"

EXAMPLE_CAUSES = {
    source.stem: source.read_text().split("// <- ")[1].split()[0]
    for source in sorted(EXAMPLE_SOURCES.glob("*.cu")) if "// <- " in source.read_text()}
# The other is a job, whose twin hides only most of its communication: see assert_chained_products.
CURED_EXAMPLES = [name for name in EXAMPLE_CAUSES if name != "exposed_communication"]


def assert_first(result, cause, source, mark=None):
    assert result["verdict"] == "serialized"
    assert causes(result)[0] == cause
    assert place(result["findings"][0]["sites"][0]) == marked(source, mark or cause)


def assert_example(name, result):
    # Without samples of running code, host work is placed at the call that follows it.
    unsampled = name == "host_work" and "made no CUDA call" in result["findings"][0]["headline"]
    assert_first(result, EXAMPLE_CAUSES[name], EXAMPLE_SOURCES / f"{name}.cu",
                 "next call" if unsampled else None)


def assert_train_loop(result):
    for cause, word in ("pageable-memory", "pin_memory"), ("host-sync", ".item()"):
        found = finding(result, cause)
        assert place(found["sites"][0]) == marked(EXAMPLE_SOURCES / "train_loop.py", cause)
        assert word in found["fix"] + found["headline"]
        assert not found["paid_once"]
    assert [found["cause"] for found in result["findings"]
            if not found["paid_once"]].count("pageable-memory") == 1
    assert "null-stream" not in causes(result)


def assert_nothing_to_gain(result):
    assert result["verdict"] == "nothing-to-gain", result["findings"]


def assert_graph(result):
    assert result["devices"][0]["kernels"] == 32
    assert len([stream for stream in result["streams"] if stream["kernels"]]) == 1
    assert result["devices"][0]["kernel_kernel_ns"] > 7e6
    assert_nothing_to_gain(result)


def assert_thrust(result):
    site = result["findings"][0]["sites"][0]
    assert (place(site), site["library"]) == (marked(FEATURES_SOURCE, "thrust"), "Thrust")


def assert_per_thread(result):
    assert [stream["kind"] for stream in result["streams"]] == ["per-thread"] * 4
    assert "null-stream" not in causes(result)


def assert_held_up(result):
    assert result["waits_ns"]["other-thread"] > 0.5 * result["window_ns"]
    assert {found["paid_once"] for found in result["findings"]
            if found["cause"] == "alloc-in-loop"} == {False}


FEATURES = {
    "graph": assert_graph,
    "legacy-threads": lambda found: assert_first(found, "null-stream", FEATURES_SOURCE, "threads"),
    "per-thread": assert_per_thread,
    "dependent-launch": assert_nothing_to_gain,
    "thrust": assert_thrust,
    "held-up": assert_held_up,
}


def assert_no_race(trace):
    streamcheck("check", "--fail-on", "race", trace)


def assert_branches(trace):
    result = report(trace)
    assert_first(result, "single-stream", BRANCHES_SOURCE)
    first = result["findings"][0]
    assert first["headline"].startswith("4 chains") and 3 < first["speedup"] < 4.1
    assert "wait_stream" in first["fix"] and "record_stream" in first["fix"]
    assert_no_race(trace)


def assert_quiet_and_ordered(trace):
    assert "single-stream" not in causes(report(trace))
    assert_no_race(trace)


def assert_race(trace):
    done = streamcheck("check", "--fail-on", "race", "--format", "json", trace, status=1)
    assert marked(BRANCHES_SOURCE, "race") in [
        place(race["site"]) for race in json.loads(done.stdout)["violations"]]


TORCH_BRANCHES = {"branches": assert_branches, "chain": assert_quiet_and_ordered,
                  "streams": assert_quiet_and_ordered, "race": assert_race}


def assert_chained_products(result, twin):
    assert_first(result, "exposed-communication", EXAMPLE_SOURCES / "exposed_communication.cu")
    assert "took turns" in result["findings"][0]["headline"]
    assert 1.3 < result["findings"][0]["speedup"] < 1.7
    assert twin["communication"]["exposed_ns"] < result["communication"]["exposed_ns"] / 2


def assert_late(result, changes=False):
    assert_first(result, "late-rank", RANKS_SOURCE, "late")
    job = result["communication"]
    assert sorted(late["rank"] for late in job["late_ranks"]) == ([0, 1] if changes else [1])
    assert (job["late_rank_changes"], job["matched_by_order"]) == (changes, False)


def assert_even(result):
    assert "late-rank" not in causes(result) and result["communication"]["matched"] > 0
    assert result["limits"][0]["cause"] == "shared-gpu"


def assert_hang(result):
    (hang,) = result["unfinished_collectives"]
    assert (hang["kind"], hang["sequence"]) == ("all-reduce", 5)
    assert [(one["rank"], place(one["site"])) for one in hang["entered"] + hang["absent"]] == [
        (0, marked(RANKS_SOURCE, "entered")), (1, marked(RANKS_SOURCE, "elsewhere"))]


def assert_exposed(result, words):
    assert_first(result, "exposed-communication", RANKS_SOURCE, "each")
    assert words in result["findings"][0]["headline"] + result["findings"][0]["fix"]


def assert_pipeline(result):
    assert_even(result)
    assert result["communication"]["matched"] == 14 * 4


TORCH_RANKS = {"late": assert_late, "turns": lambda result: assert_late(result, changes=True),
               "even": assert_even, "hang": assert_hang, "pipeline": assert_pipeline,
               "small": lambda result: assert_exposed(result, "bucket_cap_mb"),
               "early": lambda result: assert_exposed(result, "too early")}
