"""Prints how well a late rank is priced, and what joining the summaries of a large job takes."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import STREAMCHECK, output_of, print_header, print_row
from generated_job import MS, Job

REPORT = [str(STREAMCHECK), "report", "--why-serialized", "--format=json"]


def report(folder: Path) -> Any:
    return json.loads(output_of([*REPORT, folder]))


def accuracy(scratch: Path) -> None:
    print_header(["Replicas x stages", "Rank 1", "Predicted", "True", "Error of the gain"])
    faults: dict[str, dict[str, Any]] = {
        "waits 5 ms for a file": {"pause": lambda rank, step: 5 * MS * (rank == 1)},
        "has kernels 1.4 times as long": {"slowness": lambda rank, step: 1 + 0.4 * (rank == 1)}}
    for replicas, stages in (8, 1), (2, 4), (8, 8):
        healthy = Job(replicas, stages, micro_batches=4, skew=2000 * MS, drift=50e-6)
        for number, (name, fault) in enumerate(faults.items()):
            job = replace(healthy, **fault).run()
            job.write(folder := scratch / f"{replicas}x{stages}.{number}")
            predicted = report(folder)["findings"][0]["speedup"]
            true = job.step_ns() / healthy.run().step_ns()
            print_row([f"{replicas} x {stages}", name, f"{predicted:.3f}x", f"{true:.3f}x",
                       f"{(1 - 1 / predicted) / (1 - 1 / true) - 1:+.1%}"])


def size(scratch: Path, ranks: int) -> None:
    """Only 16 ranks are generated. The others are copies of the healthy ones' summaries."""
    job = Job(16, steps=100, kernels=225, buckets=50, skew=2000 * MS,
              pause=lambda rank, step: 100 * MS * (rank == 1)).run()
    traces = job.write(scratch / "traces")
    began = time.monotonic()
    output_of([STREAMCHECK, "summarize", scratch / "traces", "-o", folder := scratch / "summaries"])
    each = (time.monotonic() - began) / len(traces)
    for rank in range(len(traces), ranks):
        shutil.copy(folder / f"{2 + rank % 14}.summary", folder / f"{rank}.summary")
    began = time.monotonic()
    with subprocess.Popen([*REPORT, "-o", scratch / "joined.json", folder]) as joining:
        usage = os.wait4(joining.pid, 0)[2]
    took = time.monotonic() - began
    first = json.loads((scratch / "joined.json").read_text())["findings"][0]
    rows = job.ranks[0].rows
    print_header(["Ranks", "Kernels of each", "Collectives", "Summarizing one", "Its summary",
                  "Joining", "Memory", "First finding"])
    print_row([f"{ranks:,}", f"{len(rows['kernels']):,}", f"{len(rows['collectives']):,}",
               f"{each:.2f} s", f"{(folder / '0.summary').stat().st_size / 1e6:.2f} MB",
               f"{took:.1f} s", f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB",
               f"{first['cause']}, rank {first['rank']}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(Path(scratch))
        size(Path(scratch), options.ranks)


if __name__ == "__main__":
    main()
