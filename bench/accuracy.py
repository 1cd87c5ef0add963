"""Prints predicted against measured time for every example. Needs a GPU.

Each example is recorded once. Its prediction is the range `work` less the gain of its first
finding. The measurement is the median of its fixed twin, recorded too, since predictions are in
recorded time.
"""

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import (LIBEXEC, STREAMCHECK, Command, figure, output_of, print_header, print_row,
                    recorded)

EXAMPLES = LIBEXEC / "examples"


def diagnose(command: Command, trace: Path) -> Any:
    output_of(recorded(command, trace))
    return json.loads(output_of(
        [STREAMCHECK, "report", "--why-serialized", "--format=json", "--range=work", trace]))


def measure(command: Command, trace: Path, runs: int) -> float:
    return statistics.median(
        figure("work took", output_of(recorded(command, trace))) for _ in range(runs))


def compare(name: str, cause: str, report: Any, gains: Any, key: str, measured: float) -> float:
    """Prints a row, and returns the error as a share of the measured time."""
    window = report["window_ns"] / 1e6
    predicted, fastest, slowest = (
        window - gains[f"{key}{end}_ns"] / 1e6 for end in ("", "_high", "_low"))
    error: float = (predicted - measured) / measured
    print_row([name, cause, f"{window:.1f}", f"{predicted:.1f}", f"{fastest:.1f} to {slowest:.1f}",
               f"{measured:.1f}", f"{error:+.1%}"])
    return abs(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each twin")
    runs = parser.parse_args().runs
    print_header(["Example", "Cause", "Recorded, ms", "Predicted", "Range", "Measured", "Error"])
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.sqlite"
        for source in sorted(EXAMPLES.glob("*.cu")):
            # A job's gain is checked by tests/gpu/nccl_test.py.
            if "// <- " not in source.read_text() or "nccl.h" in source.read_text():
                continue
            program = source.with_suffix("")
            report = diagnose([program], trace)
            first = report["findings"][0]
            errors.append(compare(source.stem, first["cause"], report, first, "gain",
                                  measure([program, "--fixed"], trace, runs)))
        if importlib.util.find_spec("torch"):
            loop: Command = [sys.executable, EXAMPLES / "train_loop.py"]
            report = diagnose(loop, trace)
            found = {finding["cause"]: finding for finding in reversed(report["findings"])}
            for flag, cause, gains, key in (
                    ("--pinned", "pageable-memory", found["pageable-memory"], "gain"),
                    ("--no-item", "host-sync", found["host-sync"], "gain"),
                    ("--fixed", "both", report, "combined_gain")):
                # Its 40 steps already average out what several runs would.
                errors.append(compare(f"train_loop.py {flag}", cause, report, gains, key,
                                      measure([*loop, flag], trace, 1)))
    print(f"\nMedian error {statistics.median(errors):.1%}; "
          f"{sum(error <= 0.15 for error in errors)} of {len(errors)} within 15%.")


if __name__ == "__main__":
    main()
