"""Writes the traces of a job that never ran, and works out how long its step takes.

It is a simulation of its own, which shares nothing with streamcheck's replay. Each replica of a
pipeline passes its micro-batches forward and back, and each stage then sums its gradients with the
same stage of the other replicas. A rank has one stream, and syncs at the end of each step.
"""

import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Optional

US, MS = 1_000, 1_000_000
SCHEMA = Path(__file__).resolve().parents[1] / "trace/format/schema.sql"
APPLICATION_ID = 0x5354434B
KERNELS = {"compute": "compute", "all-reduce": "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
           "send": "ncclDevKernel_SendRecv", "receive": "ncclDevKernel_SendRecv"}
LAUNCH, SYNC = range(2)
LOAD_LINE = 10
Row = tuple[Optional[object], ...]


class Kernel(NamedTuple):
    kind: str
    length: int
    line: int
    group: int = 0
    peer: Optional[int] = None


@dataclass
class Job:
    replicas: int = 4
    stages: int = 1
    micro_batches: int = 2
    steps: int = 12
    kernels: int = 3  # in a forward pass
    buckets: int = 1
    # For a rank and a step: its host's time before the first launch, and its kernels' slowness.
    pause: Callable[[int, int], int] = lambda rank, step: 0
    slowness: Callable[[int, int], float] = lambda rank, step: 1
    skew: int = 0  # the most by which a clock is off
    drift: float = 0
    jitter: float = 0.02
    named: bool = True  # the traces have communicators
    first_step: Callable[[int], int] = lambda rank: 0  # that a rank's trace has
    ranks: list["Rank"] = field(default_factory=list)

    def run(self) -> "Job":
        self.ranks = [Rank(self, number) for number in range(self.replicas * self.stages)]
        arrivals: dict[Row, list[int]] = {}
        order = [rank.run(arrivals) for rank in self.ranks]
        while order:
            order = [rank for rank in order if next(rank, False)]
        return self

    def step_ns(self) -> float:
        ends = self.ranks[0].step_ends
        return (ends[-1] - ends[0]) / (len(ends) - 1)

    def write(self, folder: Path) -> list[Path]:
        folder.mkdir(exist_ok=True)
        return [rank.write(folder / f"{rank.number}.sqlite") for rank in self.ranks]


class Rank:
    def __init__(self, job: Job, number: int) -> None:
        self.job, self.number = job, number
        self.replica, self.stage = divmod(number, job.stages)
        self.random = random.Random(number)
        self.rows: dict[str, list[Row]] = {"calls": [], "kernels": [], "collectives": [],
                                           "samples": []}
        self.step_ends: list[int] = []
        self.offset = self.random.randint(-job.skew, job.skew)
        self.rate = 1 + job.drift * self.random.uniform(-1, 1)

    def program(self, step: int) -> Iterator[Kernel]:
        job, pipeline = self.job, 1000 + self.replica
        for line, direction, length in (20, 1, 300 * US), (30, -1, 600 * US):
            for _ in range(job.micro_batches):
                if 0 <= (source := self.stage - direction) < job.stages:
                    yield Kernel("receive", 50 * US, line, pipeline, source)
                for _ in range(job.kernels):
                    usual = length * self.random.uniform(1, 1 + job.jitter)
                    yield Kernel("compute", int(usual * job.slowness(self.number, step)), line + 1)
                if 0 <= (target := self.stage + direction) < job.stages:
                    yield Kernel("send", 50 * US, line + 2, pipeline, target)
        for _ in range(job.buckets):
            yield Kernel("all-reduce", 200 * US, 40, 1 + self.stage)
            yield Kernel("compute", 20 * US, 41)

    def run(self, arrivals: dict[Row, list[int]]) -> Iterator[bool]:
        """Yields while it waits for another rank."""
        host = gpu = 10 * MS
        counts: dict[Row, int] = {}
        for step in range(self.job.steps):
            recorded = step >= self.job.first_step(self.number)
            rows = self.rows if recorded else {table: [] for table in self.rows}
            if pause := self.job.pause(self.number, step):
                rows["samples"].append((0, 1, self.clock(host), pause, 0, 1, "io", None, 0))
            host += pause
            for kernel in self.program(step):
                start = ready = max(host + 6 * US, gpu + US)
                if kernel.kind != "compute":
                    ends = (self.stage, kernel.peer)[::-1 if kernel.kind == "receive" else 1]
                    series = (kernel.group, *ends) if kernel.peer is not None else (kernel.group,)
                    number = counts[series] = counts.get(series, -1) + 1
                    members = arrivals.setdefault((*series, number), [])
                    members.append(start)
                    while len(members) < (self.job.replicas if kernel.peer is None else 2):
                        yield True
                    ready = max(members)
                    rows["collectives"].append((0, 1, self.clock(host) - 1, kernel.kind, 1 << 24,
                                                kernel.peer, kernel.group, number))
                gpu = ready + kernel.length
                correlation = self.call(rows, LAUNCH, host, host + 4 * US, kernel.line)
                rows["kernels"].append((0, correlation, self.clock(start), gpu - start, 0, 1, 7,
                                        None, None, list(KERNELS).index(kernel.kind)))
                host += 5 * US
            self.call(rows, SYNC, host, max(host, gpu) + 2 * US, 50)
            host = max(host, gpu) + 3 * US
            self.step_ends.append(host)

    def clock(self, time: int) -> int:
        return int(time * self.rate)

    def call(self, rows: dict[str, list[Row]], api: int, start: int, end: int, line: int) -> int:
        correlation = len(rows["calls"]) + 1
        rows["calls"].append((0, 1, correlation, self.clock(start),
                              self.clock(end) - self.clock(start), api, line, 1, 7, None, None, 0,
                              1, None))
        return correlation

    def write(self, path: Path) -> Path:
        job = self.job
        lines = sorted({row[6] for row in self.rows["calls"]}, key=str)
        tables: dict[str, list[Row]] = {
            **self.rows,
            "processes": [(0, 100 + self.number, "train", self.number, 10**18 + self.offset, 1, 1)],
            "settings": [(0, "capture.ranks", str(len(job.ranks))), (0, "capture.samples", "all")],
            "devices": [(0, 0, "Test GPU", "", 9, 0, 100, 64, 32, 65536, 65536, 2, 0)],
            "streams": [(0, 1, 7, "non-blocking", 0)],
            "apis": [(0, LAUNCH, "cuLaunchKernel", "launch"),
                     (0, SYNC, "cuStreamSynchronize", "stream-sync")],
            "shapes": [(0, i, name, 3200 if i == 0 else 4, 1, 1, 64, 1, 1, 16, 0, 0)
                       for i, name in enumerate(KERNELS.values())],
            "python_frames": [(0, line, 0, "main", "train.py", line) for line in lines],
            "sample_frames": [(0, 1, None, None, 0, "main", "train.py", LOAD_LINE)],
            "communicators": [(0, 1 + self.stage, job.replicas, self.replica),
                              (0, 1000 + self.replica, job.stages, self.stage)]}
        if not job.named:
            tables["collectives"] = tables["communicators"] = []
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID};"
                             f"PRAGMA user_version = 1; {SCHEMA.read_text()}")
            for table, rows in tables.items():
                if rows:
                    marks = ", ".join("?" * len(rows[0]))
                    db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        return path
