"""Prints what recording costs, beside no tracer, CUPTI's floor and Nsight Systems. Needs a GPU."""

import argparse
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Callable

from common import (LIBEXEC, STREAMCHECK, Command, figure, output_of, print_header, print_row,
                    recorded)

BENCH = LIBEXEC / "bench"
WORKLOADS: dict[str, Command] = {
    "storm": [BENCH / "workloads", "storm", "100000"],
    "storm4": [BENCH / "workloads", "storm4", "100000"],
    "graph": [BENCH / "workloads", "graph", "1000"],
    "large-graph": [BENCH / "workloads", "large-graph", "40"],
    "captures": [BENCH / "workloads", "captures", "200"],
    "syncs": [BENCH / "workloads", "syncs", "20000"],
    "copies": [BENCH / "workloads", "copies", "50000"],
    "streams": [BENCH / "workloads", "streams", "5000"],
    "threads": [BENCH / "workloads", "threads", "2000"],
    "torch": [sys.executable, BENCH / "torch_step.py"],
    "deep-torch": [sys.executable, BENCH / "torch_step.py", "--deep"],
    "matrix": [BENCH / "workloads", "matrix", "100"],
}


def modes(folder: Path, nsys: str) -> dict[str, Callable[[Command], Command]]:
    return {
        "untraced": lambda command: command,
        "floor": lambda command: ["env", f"CUDA_INJECTION64_PATH={BENCH}/libfloor.so", *command],
        "streamcheck": lambda command: recorded(command, folder / "trace.sqlite"),
        "nsys": lambda command: [
            nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none",
            "--cuda-graph-trace=node", "-f", "true", "-o", folder / "nsys", *command],
    }


def compare(names: list[str], folder: Path, nsys: str, runs: int) -> None:
    ways = modes(folder, nsys)
    peers = [name for name in ways if name != "streamcheck"]
    print_header(["Workload", *(f"{name}, ms" for name in ways), *(f"/ {name}" for name in peers)])
    for name in names:
        times: dict[str, list[float]] = {mode: [] for mode in ways}
        for _ in range(runs):
            for mode, wrap in ways.items():
                times[mode].append(figure("work took", output_of(wrap(WORKLOADS[name]))))
        medians = {mode: statistics.median(values) for mode, values in times.items()}
        print_row([name, *(f"{value:.1f}" for value in medians.values()),
                   *(f"{medians['streamcheck'] / medians[peer]:.3f}" for peer in peers)])


def sleeping(folder: Path, runs: int) -> None:
    ways: dict[str, Command] = {
        "untraced": WORKLOADS["storm"],
        "armed": [STREAMCHECK, "run", "--armed", *WORKLOADS["storm"]],
        "after a window": recorded([BENCH / "workloads", "late-storm", "100000"],
                                   folder / "trace.sqlite", "-c", "cudaProfilerApi")}
    times: dict[str, list[float]] = {mode: [] for mode in ways}
    for _ in range(runs):
        for mode, command in ways.items():
            times[mode].append(figure("work took", output_of(command)))
    print_header(["Storm", "ms", "/ untraced"])
    for mode, values in times.items():
        median = statistics.median(values)
        print_row([mode, f"{median:.1f}", f"{median / statistics.median(times['untraced']):.3f}"])


def whole_graphs(folder: Path, runs: int) -> None:
    print_header(["Workload", "untraced, ms", "nodes / untraced", "whole / untraced"])
    for name in "graph", "large-graph", "captures":
        ways = [WORKLOADS[name], *(recorded(WORKLOADS[name], folder / "trace.sqlite",
                                            f"--graphs={how}") for how in ("nodes", "whole"))]
        times = [[figure("work took", output_of(way)) for way in ways] for _ in range(runs)]
        untraced, *traced = (statistics.median(column) for column in zip(*times))
        print_row([name, f"{untraced:.1f}", *(f"{time / untraced:.3f}" for time in traced)])


def steps_in_turns(commands: list[Command], rounds: int) -> list[float]:
    """The best time of each. They stay alive, so that a slow minute does not hit one alone."""
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1))
            for command in commands]

        def turn(process: "subprocess.Popen[str]") -> float:
            assert process.stdin and process.stdout
            process.stdin.write("\n")
            return figure("work took", process.stdout.readline())

        times = [[turn(process) for process in processes] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def additions(parts: list[str], folder: Path, runs: int) -> None:
    """What addresses and samples add. Runs without each, and with both, take turns."""
    ways = [[f"STREAMCHECK_{part.upper()}=0"] for part in parts] + [[]]

    def commands(command: Command) -> list[Command]:
        return [["env", *way, *recorded(command, folder / f"{i}.sqlite")]
                for i, way in enumerate(ways * runs)]

    def print_medians(name: str, alternating: list[float]) -> None:
        *without, whole = (statistics.median(alternating[i::len(ways)]) for i in range(len(ways)))
        for part, time_without in zip(parts, without):
            print_row([name, part, f"{time_without:.3f}", f"{whole:.3f}",
                       f"{whole - time_without:.3f}", f"{whole / time_without:.3f}"])

    print_header(["Workload", "Part", "without it", "with it", "added", "ratio"])
    launches = 200_000
    print_medians("A launch with three pointers, us", [
        figure("work took", output_of(command)) * 1e3 / launches
        for command in commands([BENCH / "workloads", "pointers", str(launches)])])
    print_medians("A launch-bound PyTorch step, ms",
                  steps_in_turns(commands([*WORKLOADS["torch"], "--turns"]), rounds=5))


def estimates(folder: Path, runs: int) -> None:
    """How well a report takes the recorder's cost out again, for each kind of call."""
    print_header(["Calls", "untraced, ms", "recorded, ms", "report's estimate, ms", "/ untraced"])
    trace = folder / "trace.sqlite"
    for name, count in (("storm", 20_000), ("copies", 20_000), ("syncs", 10_000), ("graph", 200),
                        ("captures", 50)):
        command: Command = [BENCH / "workloads", name, str(count)]
        rows = []
        for _ in range(runs):
            untraced = figure("work took", output_of(command))
            output_of(recorded(command, trace))
            report = json.loads(output_of([STREAMCHECK, "report", "--why-serialized",
                                           "--format=json", "--range=work", trace]))
            rows.append((untraced, report["window_ns"] / 1e6,
                         (report["replay_ns"] - report["recorder_cost_ns"]) / 1e6))
        medians = [statistics.median(column) for column in zip(*rows)]
        print_row([name, *(f"{value:.1f}" for value in medians), f"{medians[2] / medians[0]:.2f}"])


def long_runs(folder: Path) -> None:
    print_header(["Launches", "Recorded", "Added memory, MB", "Bytes a launch", "`run` ends after"])
    trace = folder / "long.sqlite"
    untraced = figure("peak", output_of(WORKLOADS["storm"]))
    for launches in 2_000_000, 10_000_000:
        output = output_of(recorded([BENCH / "workloads", "storm", str(launches)], trace))
        delay = time.time() - figure("ended at", output)
        with closing(sqlite3.connect(trace)) as db:
            # Less the two that load the kernels.
            kernels = db.execute("SELECT count(*) - 2 FROM kernels").fetchone()[0]
        print_row([f"{launches:,}", f"{kernels:,}",
                   f"{(figure('peak', output) - untraced) * 1024 / 1e6:.0f}",
                   f"{trace.stat().st_size / launches:.0f}", f"{delay:.2f} s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*",
                        help=f"of {', '.join(WORKLOADS)}, sleeping, whole-graphs, addresses, "
                             "samples, estimates, long")
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    parts = options.parts or [*WORKLOADS, "sleeping", "whole-graphs", "addresses", "samples",
                              "estimates", "long"]
    with tempfile.TemporaryDirectory() as folder:
        if workloads := [part for part in parts if part in WORKLOADS]:
            compare(workloads, Path(folder), options.nsys, options.runs)
        if "sleeping" in parts:
            sleeping(Path(folder), options.runs)
        if "whole-graphs" in parts:
            whole_graphs(Path(folder), options.runs)
        if added := [part for part in ("addresses", "samples") if part in parts]:
            additions(added, Path(folder), options.runs)
        if "estimates" in parts:
            estimates(Path(folder), options.runs)
        if "long" in parts:
            long_runs(Path(folder))


if __name__ == "__main__":
    main()
