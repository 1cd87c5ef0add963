"""Prints the time and memory of the whole `report --why-serialized`. Needs no GPU."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Optional

from common import LIBEXEC, STREAMCHECK, Command, output_of, print_header, print_row

MAKE_TRACE = LIBEXEC / "bench/make_trace"
SHAPES = {
    "plain": "4 streams",
    "streams": "1,000 streams",
    "threads": "1,000 threads",
    "sites": "100,000 call sites",
    "addresses": "three addresses each, of 1,000 buffers",
    "event-waits": "an event wait for each kernel",
    "null-stream": "every other launch on the null stream",
}
KERNELS = 1_000_000


class Cost(NamedTuple):
    seconds: float
    memory: int


def cost_of(command: Command) -> Cost:
    os.sync()  # or writing out the file that was just made would take one of the cores
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def typical(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs),
                max(cost.memory for cost in costs))


def report_command(trace: Path) -> Command:
    return [STREAMCHECK, "report", "--why-serialized", trace]


def report_cost(trace: Path, runs: int) -> Cost:
    return typical([cost_of(report_command(trace)) for _ in range(runs)])


def against_nsys(export: Path, nsys: Optional[str], folder: Path, runs: int) -> None:
    own = folder / "own.sqlite"
    output_of([MAKE_TRACE, "convert", export, own])
    devices = json.loads(output_of([STREAMCHECK, "report", "--format=json", own]))["devices"]
    count = sum(device[kind] for device in devices for kind in ("kernels", "copies", "memsets"))
    commands = {"streamcheck, from the export": report_command(export),
                "streamcheck, from its own format": report_command(own)}
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    peer_costs = []
    for _ in range(runs):
        for name, command in commands.items():
            costs[name].append(cost_of(command))
        if nsys:
            # On a fresh copy, since it writes to the file.
            peer_costs.append(cost_of([nsys, "analyze", shutil.copy(export, folder)]))
    rows = {name: typical(all_runs) for name, all_runs in costs.items()}
    peer = typical(peer_costs) if nsys else None
    print_header([f"{count:,} operations", "Seconds", "Times as fast", "Bytes an operation"])
    if peer:
        print_row(["`nsys analyze`", f"{peer.seconds:.1f}", "1", ""])
    for name, cost in rows.items():
        ratio = f"{peer.seconds / cost.seconds:.1f}" if peer else ""
        print_row([name, f"{cost.seconds:.2f}", ratio, f"{cost.memory / count:.0f}"])


def scaling(folder: Path, runs: int) -> None:
    print_header([f"{KERNELS:,} kernels with", "Seconds", "Against a tenth of them",
                  "Bytes an operation"])
    for shape, name in SHAPES.items():
        costs = []
        for kernels in KERNELS // 10, KERNELS:
            trace = folder / "shape.sqlite"
            output_of([MAKE_TRACE, shape, str(kernels), trace])
            costs.append(report_cost(trace, runs))
            trace.unlink()
        small, large = costs
        print_row([name, f"{large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}",
                   f"{large.memory / KERNELS:.0f}"])


def long_runs(folder: Path, most: int) -> None:
    print_header(["Kernels", "File, GB", "`report`, s", "`diff`, s", "`check`, s", "The page, s",
                  "Most memory, MB"])
    trace = folder / "long.sqlite"
    for kernels in most // 10, most:
        output_of([MAKE_TRACE, "plain", str(kernels), trace])
        commands: list[Command] = [report_command(trace), [STREAMCHECK, "diff", trace, trace],
                                   [STREAMCHECK, "check", "--max-gain=100", trace],
                                   [STREAMCHECK, "report", "--format=html", trace]]
        costs = [cost_of(command) for command in commands]
        print_row([f"{kernels:,}", f"{trace.stat().st_size / 1e9:.1f}",
                   *(f"{cost.seconds:.1f}" for cost in costs),
                   f"{max(cost.memory for cost in costs) / 1e6:.0f}"])
        trace.unlink()


def against_exact(traces: list[Path]) -> None:
    """For each finding that recurs and saves 5% of the window."""
    print_header(["Trace", "Seconds", "With `--exact`", "Worst error of a gain", "Of all together"])
    for trace in traces:
        seconds, reports = [], []
        command = [*report_command(trace), "--format=json"]
        for way in command, [*command, "--exact"]:
            start = time.perf_counter()
            reports.append(json.loads(output_of(way)))
            seconds.append(time.perf_counter() - start)
        # A cause can have several findings.
        gains = [{cause: sum(one["gain_high_ns"] for one in report["findings"]
                             if one["cause"] == cause and not one["paid_once"])
                  for cause in {one["cause"] for one in reports[1]["findings"]}}
                 for report in reports]
        errors = [abs(gains[0][cause] / gain - 1) for cause, gain in gains[1].items()
                  if gain > reports[1]["window_ns"] / 20]
        usual, exact = (report["combined_gain_ns"] for report in reports)
        print_row([trace.name, *(f"{value:.2f}" for value in seconds),
                   f"{max(errors):.1%}" if errors else "",
                   f"{abs(usual / exact - 1):.1%}" if exact else ""])


def write_kineto(path: Path, kernels: int, operators_each: int) -> None:
    def event(category: str, name: str, start: float, **args: object) -> str:
        return json.dumps({"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 7,
                           "ts": 1.7e12 + start, "dur": 4.125, "args": args}) + ",\n"

    with path.open("w") as out:
        out.write('{"traceEvents": [\n')
        for i in range(kernels):
            out.write(operators_each * event(
                "cpu_op", "aten::add_", 10 * i, **{"External id": i, "Input Dims": [[32, 64], []]}))
            out.write(event("cuda_runtime", "cudaLaunchKernel", 10 * i, correlation=i + 1))
            out.write(event("kernel", "void at::native::vectorized_elementwise_kernel<4, float>",
                            10 * i + 5, correlation=i + 1, device=0, stream=7, grid=[8, 1, 1],
                            block=[128, 1, 1], **{"registers per thread": 16}))
        out.write("{}]}\n")


def kineto(folder: Path, runs: int) -> None:
    print_header(["Kineto JSON, 200,000 kernels", "File, MB", "MB/s", "Memory, MB"])
    trace = folder / "kineto.json"
    for operators in 2, 12:
        write_kineto(trace, 200_000, operators)
        cost, size = report_cost(trace, runs), trace.stat().st_size / 1e6
        print_row([f"{operators} operators for each", f"{size:.0f}", f"{size / cost.seconds:.0f}",
                   f"{cost.memory / 1e6:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export", type=Path, help="a large Nsight Systems SQLite export")
    parser.add_argument("--nsys", help="the peer to run on it")
    parser.add_argument("--long", metavar="KERNELS", type=int,
                        help="only time runs of this length, and of a tenth of it")
    parser.add_argument("--exact", metavar="TRACE", type=Path, nargs="+",
                        help="only compare the gains of these with those of --exact")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.long:
            return long_runs(Path(folder), options.long)
        if options.exact:
            return against_exact(options.exact)
        if options.export:
            against_nsys(options.export, options.nsys, Path(folder), options.runs)
        scaling(Path(folder), options.runs)
        kineto(Path(folder), options.runs)


if __name__ == "__main__":
    main()
