"""What the sampler sees of a program whose GPU waits for the host."""

import os
import re
import sys
from pathlib import Path

import pytest

from harness import (RECORDER, SANITIZED, SCENES, TESTS, assert_whole, count, execute, finding,
                     marked, place, query, record, report)

SOURCE = TESTS / "programs/host_scene.cpp"
PYTHON_SOURCE = TESTS / "recorder/python_chores.py"
# STREAMCHECK_CHURN_SECONDS=600 makes a long trial of these.
CHURN_SECONDS = int(os.environ.get("STREAMCHECK_CHURN_SECONDS", 3))
has_calls = pytest.mark.skipif(not Path("/proc/self/syscall").exists(),
                               reason="this kernel does not say where a thread is blocked")


def setting(name):
    return query(f"SELECT value FROM settings WHERE name = '{name}'")[0][0]


def host_work(words):
    """Other tests can take the cores, which is then a finding of its own."""
    found = [one for one in report()["findings"]
             if one["cause"] == "host-work" and words in one["headline"] and not one["paid_once"]]
    assert found, report()["findings"]
    return found[0]


def part_of(found, function):
    return next(part for part in found["host"] if function in part["function"])


@pytest.mark.sanitized
def test_running_code_is_named_under_the_line_that_called_it(cuda):
    record(SCENES, "computes")
    if setting("capture.samples") != "all":
        pytest.skip("perf_event_open is forbidden here")
    found = host_work("worked on the CPU")
    assert place(found["sites"][0]) == marked(SOURCE, "computes")
    assert (found["host"][0]["state"], found["host"][0]["stack"][0]) == ("running", "decode")


@has_calls
@pytest.mark.sanitized
@pytest.mark.parametrize("scene, words, state", [
    ("sleeps", "slept", "asleep"), ("reads", "reading or writing", "io")])
def test_a_wait_has_its_line_and_its_state(cuda, scene, words, state):
    record(SCENES, scene)
    found = host_work(words)
    assert place(found["sites"][0]) == marked(SOURCE, scene)
    assert found["host"][0]["state"] == state


@has_calls
def test_a_thread_that_has_no_core(cuda):
    record(SCENES, "shares-a-core")
    found = host_work("had no core")
    assert found["host"][0]["state"] == "no-core" and "more cores" in found["fix"]
    times = dict(query("SELECT state, sum(weight) FROM samples"
                       " WHERE thread = (SELECT pid FROM processes) GROUP BY state"))
    assert times["no-core"] > times["running"] > 0


@has_calls
@pytest.mark.sanitized
def test_a_lock_s_holder_is_named(cuda):
    record(SCENES, "holds-a-lock")
    found = finding(report(), "host-lock")
    assert place(found["sites"][0]) == marked(SOURCE, "holder")
    assert "%s:%d" % marked(SOURCE, "waiter") in found["evidence"]
    assert found["host"][0]["state"] == "lock"
    assert query("SELECT count(DISTINCT holder) FROM samples WHERE holder IN"
                 " (SELECT thread FROM calls)") == [(2,)]


def test_python_lines_and_functions(cuda, python):
    record(python, PYTHON_SOURCE, "computes")
    found = host_work("worked on the CPU")
    assert place(found["sites"][0]) == marked(PYTHON_SOURCE, "computes")
    assert part_of(found, "décode")["share"] > part_of(found, "resize")["share"] > 0.05
    assert "% in `décode`" in found["headline"]


@pytest.mark.parametrize("name, words", [
    ("collects", "collected garbage"), pytest.param("sleeps", "slept", marks=has_calls),
    ("logs", "was logging")])
def test_a_python_chore(cuda, python, name, words):
    record(python, PYTHON_SOURCE, name)
    assert place(host_work(words)["sites"][0]) == marked(PYTHON_SOURCE, name)


@has_calls
def test_the_gil_s_holder_is_named(cuda, python):
    record(python, PYTHON_SOURCE, "keeps_the_gil")
    found = finding(report(), "host-lock")
    assert place(found["sites"][0]) == marked(PYTHON_SOURCE, "holder")
    assert found["host"][0]["state"] == "gil" and "release the GIL" in found["fix"]


def assert_survives(*command):
    done = record(*command, "churns", CHURN_SECONDS, timeout=CHURN_SECONDS + 120)
    assert done.stdout == "sound\n"
    assert_whole()
    assert query("SELECT count(DISTINCT thread) FROM samples")[0][0] > 1


@pytest.mark.sanitized
def test_threads_children_and_libraries_come_and_go(cuda):
    assert_survives(SCENES)


@pytest.mark.sanitized
def test_threads_children_code_and_garbage_come_and_go(cuda, python):
    # A sanitizer's runtime must be there from the start.
    runtimes = re.findall(r"/\S+san\.so\S*", execute("ldd", RECORDER).stdout) if SANITIZED else []
    assert_survives("env", "LD_PRELOAD=" + ":".join(runtimes), python, PYTHON_SOURCE)
    assert query("SELECT count(*) FROM sample_frames WHERE function LIKE '%descend'")[0][0] > 0


def test_idle_threads_leave_room_for_one_that_starts_late(stand_in):
    record(sys.executable, PYTHON_SOURCE, "starts_late")
    assert "décode" in host_work("worked on the CPU")["headline"]


def test_a_fork_does_not_wait_for_a_sampler_that_waits_for_the_loader(stand_in):
    assert record(sys.executable, PYTHON_SOURCE, "forks_under_the_loader").stdout == "sound\n"


@pytest.fixture
def forbid():
    """Runs a command under a filter that fails, or kills for, one system call."""
    Path("forbid.c").write_text("""
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char** argv) {
          struct sock_filter rules[] = {
              BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),
              BPF_STMT(BPF_RET, ACTION), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
          struct sock_fprog filter = {4, rules};
          if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) return 9;
          return execv(argv[1], argv + 1);
        }""")

    def build(call, action):
        execute("cc", f"-DCALL=SYS_{call}", f"-DACTION={action}", "-o", "forbid", "forbid.c")
        return "./forbid"

    return build


@has_calls
@pytest.mark.parametrize("action", ["SECCOMP_RET_ERRNO|1", "SECCOMP_RET_KILL_PROCESS"])
def test_without_perf_it_sees_less_and_says_so(stand_in, forbid, action):
    wrapper = forbid("perf_event_open", action)
    record(wrapper, SCENES, "computes")
    assert "perf_event_open" in host_work("made no CUDA call")["evidence"]
    record(wrapper, SCENES, "sleeps", flags=["-f"])
    assert place(host_work("slept")["sites"][0]) == marked(SOURCE, "sleeps")
    record(wrapper, sys.executable, PYTHON_SOURCE, "computes", flags=["-f"])
    assert "décode" in host_work("worked on the CPU")["headline"]


def test_without_reading_memory_it_says_so(stand_in, forbid):
    record(forbid("process_vm_readv", "SECCOMP_RET_KILL_PROCESS"), sys.executable, PYTHON_SOURCE,
           "sleeps")
    assert "process_vm_readv" in " ".join(report()["warnings"])


def test_the_program_sees_no_descriptor_of_the_sampler(stand_in):
    script = ("import ctypes, os, time; ctypes.CDLL('libcuda.so.1').cuInit(0); time.sleep(0.3)\n"
              "print([os.path.realpath(f'/proc/self/fd/{n}')"
              " for n in os.listdir('/proc/self/fd')])")
    assert "schedstat" not in record(sys.executable, "-c", script).stdout
    assert count("samples") > 0


def test_a_shared_descriptor_that_the_program_has_taken_over_is_left_alone(stand_in, forbid):
    script = """if True:
        import ctypes, os, time
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        time.sleep(0.3)
        taken = [int(n) for n in os.listdir("/proc/self/fd")
                 if "/task/" in os.path.realpath(f"/proc/self/fd/{n}")]
        for number in taken:
            os.dup2(1, number)
        time.sleep(0.3)
        print([os.path.sameopenfile(1, number) for number in taken])"""
    wrapper = forbid("close_range", "SECCOMP_RET_ERRNO|38")
    assert record(wrapper, sys.executable, "-c", script).stdout == "[True, True]\n"


def test_samples_can_be_left_out(cuda, monkeypatch):
    monkeypatch.setenv("STREAMCHECK_SAMPLES", "0")
    record(SCENES, "sleeps")
    assert count("samples") == 0
    assert "the work lies between" in host_work("made no CUDA call")["evidence"]
