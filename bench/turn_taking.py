"""Times a program in several ways: untraced, under a tracer, and so on.

A process keeps one speed for life, a few percent from its twin's, and a machine has slow minutes.
So each way has several processes, and all of them stay alive and take turns.
"""

import statistics
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Callable, Optional

from common import Command, figure


class Process:
    """It does the work that a line names, and prints how long that took."""

    def __init__(self, command: Command) -> None:
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=subprocess.STDOUT, text=True, bufsize=1)
        self.said = ""
        self.ended_early = False

    def begin(self, work: str) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.write(work + "\n")

    def wait(self) -> Optional[float]:
        assert self.child.stdout
        for line in self.child.stdout:
            if "work took" in line:
                return figure("work took", line)
            self.said += line
        self.ended_early = True
        return None

    def turn(self, work: str) -> Optional[float]:
        self.begin(work)
        return self.wait()

    def dismiss(self) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.close()


@dataclass
class Way:
    wrap: Callable[[Command], Command]
    # What a process must have printed once it is warm: a tracer can fail to load without a word.
    proof: str = ""
    # Is given each warm process, and a piece of work.
    prepare: Callable[[Process, str], None] = lambda process, work: None


@dataclass
class Timing:
    """Of the processes' median turns, in ms."""
    median: float
    spread: float  # half their range, over the median


@dataclass
class Pool:
    program: Command
    warm_up: str
    copies: int
    rounds: int
    processes: dict[str, list[Process]] = field(default_factory=dict)
    lost: int = 0  # processes that ended before they were dismissed

    def start(self, ways: dict[str, Way]) -> None:
        for name, way in ways.items():
            self.processes[name] = [Process(way.wrap(self.program)) for _ in range(self.copies)]
            for process in self.processes[name]:
                process.begin(self.warm_up)
        for name, way in ways.items():
            for process in self.processes[name]:
                if process.wait() is None or way.proof not in process.said:
                    sys.exit(f"{name} did not start:\n{process.said}")
        for name, way in ways.items():
            for process in self.processes[name]:
                way.prepare(process, self.warm_up)

    def time(self, work: str, names: list[str]) -> dict[str, Timing]:
        turns: dict[Process, list[float]] = {
            process: [] for copy in range(self.copies) for name in names
            for process in self.processes[name][copy:copy + 1]}
        for _ in range(self.rounds):
            for process, times in turns.items():
                times.append(process.turn(work) or 0)
        timings = {}
        for name in names:
            for process in [one for one in self.processes[name] if one.ended_early]:
                print(f"a process of {name} ended in {work}:\n{process.said}", file=sys.stderr)
                self.processes[name].remove(process)
                self.lost += 1
            if not self.processes[name]:
                sys.exit(f"no process of {name} is left")
            medians = [statistics.median(turns[process]) for process in self.processes[name]]
            median = statistics.median(medians)
            timings[name] = Timing(median, (max(medians) - min(medians)) / 2 / median)
        return timings

    def close(self) -> None:
        everyone = [process for processes in self.processes.values() for process in processes]
        for process in everyone:
            process.dismiss()
        for process in everyone:
            assert process.child.stdout
            process.child.stdout.read()
            process.child.wait()
