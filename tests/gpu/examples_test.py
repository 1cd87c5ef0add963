"""Each example gets its cause first, at its line, and its fixed twin does not get it."""

import pytest

from expectations import (CURED_EXAMPLES, EXAMPLE_CAUSES, FEATURES, assert_example, assert_first,
                          assert_nothing_to_gain)
from harness import EXAMPLES, PROGRAMS, assert_whole, causes, record, report, streamcheck

pytestmark = pytest.mark.gpu


def work_of(*command):
    record(*command)
    assert_whole()
    return report("--range", "work")


@pytest.mark.parametrize("name", CURED_EXAMPLES)
def test_example(name):
    assert_example(name, work_of(EXAMPLES / name))


@pytest.mark.parametrize("name", CURED_EXAMPLES)
def test_twin(name):
    assert EXAMPLE_CAUSES[name] not in causes(work_of(EXAMPLES / name, "--fixed"))


@pytest.mark.parametrize("flag", ["--non-blocking", "--full"])
def test_a_harmless_default_stream(flag):
    result = work_of(EXAMPLES / "null_stream", flag)
    assert_nothing_to_gain(result)
    assert (result["limits"][0]["cause"] == "gpu-full") == (flag == "--full")


def test_a_sliced_add_is_bound_by_copies():
    result = work_of(EXAMPLES / "sliced_add")
    assert_nothing_to_gain(result)
    assert result["limits"][0]["cause"] == "copy-engine-busy"


def test_a_sync_on_top_of_event_waits_is_not_the_whole_story():
    assert {"event-wait", "host-sync"} <= set(causes(work_of(EXAMPLES / "event_wait", "--sync")))


@pytest.mark.parametrize("name", FEATURES)
def test_feature(name):
    FEATURES[name](work_of(PROGRAMS / "features", "--" + name))


def test_the_driver_api_alone():
    record(PROGRAMS / "driver_api")
    assert_first(report(), "host-sync", PROGRAMS / "driver_api.cu")


def test_two_contexts_take_turns():
    record(PROGRAMS / "driver_api", "--two-contexts")
    assert report()["limits"][0]["cause"] == "shared-gpu"


def test_the_demo_is_live():
    done = streamcheck("demo")
    assert "this machine's GPU" in done.stderr and "null-stream" in done.stdout
