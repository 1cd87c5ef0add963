"""What the benchmarks share."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Iterable, Sequence, Union

Command = Sequence[Union[str, Path]]

HERE = Path(__file__).resolve().parent
# The build or installed folder that this copy is in, or else the checkout's build.
ROOT = HERE.parents[2] if HERE.parent.parent.name == "libexec" else HERE.parent / "build"
STREAMCHECK = ROOT / "bin/streamcheck"
LIBEXEC = ROOT / "libexec/streamcheck"


def output_of(command: Command, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def recorded(command: Command, trace: Path, *flags: str) -> Command:
    return [STREAMCHECK, "run", "--force", "-o", trace, *flags, *command]


def figure(label: str, output: str) -> float:
    """The number that a program printed after `label`."""
    found = re.search(re.escape(label) + r" ([\d.]+)", output)
    if not found:
        sys.exit(f"no '{label}' in:\n{output}")
    return float(found[1])


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(cells: Sequence[str]) -> None:
    print()
    print_row(cells)
    print("|---" * len(cells) + "|")
