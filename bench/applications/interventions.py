#!/usr/bin/env python3
"""Measures `streamcheck try` and its library. Needs a GPU.

  gains   the share of the source fix's gain that `try` reaches
  unsafe  what it says of changes that corrupt results, unforced and forced
  idle    what the library costs each application when it has no fix to apply

The status is 1 if an unsafe change was called `same`, or if the library changed a checksum.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Iterator

import catalog
from run import open_gpu

from common import LIBEXEC, ROOT, STREAMCHECK, Command, figure, output_of, print_header, print_row
from results import Measurement
from turns import RESULT, Limits, Run, take_turns

APPLICATIONS = catalog.load(catalog.HERE, LIBEXEC / "bench/applications/programs")
# Each with the cause whose fix is compared. Those that are not applications are examples.
GAINS = {"null_stream": "null-stream", "alloc_in_loop": "alloc-in-loop",
         "pinning_in_loop": "pinning-in-loop", "host_sync": "host-sync",
         "pageable_memory": "pageable-memory", "blocking_copy": "blocking-copy",
         "needless_sync": "host-sync", "symbol_upload": "blocking-copy",
         "edge_priority": "stream-priority", "result_download": "pageable-memory",
         "device_sync_in_thread": "host-sync", "remote_uploads": "pinning-in-loop",
         "video_filter": "pool-release"}
UNSAFE = {"needed_sync": "host-sync", "needed_null_stream": "null-stream",
          "staging_refill": "pageable-memory"}


def tried(command: Command, cause: str, runs: int, *flags: str) -> catalog.Json:
    """Its fix of that cause, or else one that was not tried."""
    with tempfile.TemporaryDirectory() as folder:
        result = json.loads(output_of([STREAMCHECK, "try", "--format=json", f"--runs={runs}",
                                       f"--save={folder}/fixes.json", *flags, "--", *command]))
    fixes: list[catalog.Json] = [fix for fix in result["fixes"] if fix["cause"] == cause]
    return fixes[0] if fixes else {"results": "no finding", "reason": "", "measured_speedup": None}


def step_ms(command: Command) -> float:
    output = output_of(command)
    result = RESULT.search(output)
    return float(result[1]) if result else figure("work took", output)


def gains(names: list[str], runs: int) -> Iterator[str]:
    print_header(["Program", "Predicted", "`try`", "In the source", "Share of the gain", "Results"])
    for name in [name for name in GAINS if name in names or not names]:
        is_example = name not in APPLICATIONS
        command = ([str(LIBEXEC / "examples" / name)] if is_example
                   else APPLICATIONS[name].command(catalog.PLAIN))
        fix = tried(command, GAINS[name], runs, *(["--range=work"] if is_example else []))
        pairs = [(step_ms(command), step_ms([*command, "--fixed"])) for _ in range(runs)]
        plain, twin = (statistics.median(column) for column in zip(*pairs))
        measured = fix["measured_speedup"]
        if measured is None:
            print_row([name, "", "", f"{plain / twin:.2f}x", "", fix["results"]])
        else:
            print_row([name, f"{fix['predicted_speedup']:.2f}x", f"{measured:.2f}x",
                       f"{plain / twin:.2f}x", f"{(1 - 1 / measured) / (1 - twin / plain):.0%}",
                       fix["results"]])
        print(f"{name}: {fix['reason']}", file=sys.stderr)
        if fix["results"] == "differ":
            yield f"{name}: {fix['reason']}"


def unsafe(names: list[str], runs: int) -> Iterator[str]:
    print_header(["Program", "Results", "Forced", "Because"])
    for name in [name for name in UNSAFE if name in names or not names]:
        command, cause = APPLICATIONS[name].command(catalog.PLAIN), UNSAFE[name]
        fixes = [tried(command, cause, runs), tried(command, cause, runs, f"--force={cause}")]
        print_row([name, *(fix["results"] for fix in fixes), fixes[1]["reason"]])
        if any(fix["results"] == "same" for fix in fixes):
            yield f"{name}: an unsafe change was called the same"


def idle(names: list[str], runs: int) -> Iterator[str]:
    preload = ["env", f"LD_PRELOAD={ROOT}/lib/libstreamcheck_intervene.so"]
    chosen = [one for name, one in APPLICATIONS.items() if name in names or not names]
    with tempfile.TemporaryDirectory() as folder:
        def make_run(application: catalog.Application, turn: int) -> Run:
            label = f"{application.name}.{turn}"
            return Run(application.name, label,
                       [*(preload if turn % 2 else []), *application.command(catalog.PLAIN)],
                       application.python_processes, Path(folder) / f"{label}.log", None)

        rows = [[make_run(application, turn) for turn in range(2 * runs)] for application in chosen]
        take_turns([run for row in rows for run in row], Path(folder), Limits(180, 60))
    print_header(["Application", "Step, ms", "Under the library", "Ratio", "Checksums"])
    for application, row in zip(chosen, rows):
        if failed := [f"{run.label}: {run.failure}" for run in row if run.failure]:
            yield from failed
            continue
        plain, under = (min(run.step_ms or 0 for run in row[start::2]) for start in (0, 1))
        differ = any(Measurement(application, {}, {}).differ(row[0], run) for run in row)
        print_row([application.name, f"{plain:.3f}", f"{under:.3f}", f"{under / plain:.3f}",
                   "DIFFER" if differ else "same"])
        if differ:
            yield f"{application.name}: the checksums differ"


def main() -> None:
    parts = {"gains": gains, "unsafe": unsafe, "idle": idle}
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", metavar="NAME", nargs="*", default=[], help="by default, all")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {*APPLICATIONS, *GAINS}:
        parser.error(f"no program {', '.join(sorted(unknown))}")
    if not open_gpu():
        sys.exit("there is no GPU here")
    if problems := list(parts[options.part](options.names, options.runs)):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
