"""Makes small PyTorch profiler traces."""

import json
from pathlib import Path

# Microseconds since 1970, where a double no longer holds the nanoseconds.
EPOCH = 1_700_000_000_000_000


def event(category, name, start, length, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": 1, "ts": EPOCH + start,
            "dur": length, "args": args}


def synced_kernels(name="compute"):
    """Three kernels of 1 ms on three streams, with a device sync after each."""
    events = []
    for i in range(3):
        at = i * 1010
        events += [
            event("cuda_runtime", "cudaLaunchKernel", at, 3, correlation=2 * i + 1),
            event("kernel", name, at + 5, 1000, correlation=2 * i + 1, device=0, stream=13 + i,
                  grid=[1, 1, 1], block=[32, 1, 1]),
            event("cuda_runtime", "cudaDeviceSynchronize", at + 4, 1004, correlation=2 * i + 2)]
    return events


def document(events):
    return {"deviceProperties": [{"id": 0, "name": "Some GPU", "numSms": 100}],
            "traceEvents": events}


def write(events, name="trace.json", **members):
    Path(name).write_text(json.dumps({**members, **document(events)}))
    return name
