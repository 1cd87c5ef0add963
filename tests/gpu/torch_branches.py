"""Four heads on one input, each a chain of slow kernels that use few SMs.

Its argument is how they run: `branches` in one stream, `chain` with each fed by the one before,
`streams` on side streams as PyTorch asks, or `race` on side streams that nothing waits for.
"""

import sys
import time

import torch

HEADS, WARM_UP, STEPS = 4, 3, 20


def head(rows):
    for _ in range(2):
        rows = torch.cumsum(rows * 0.5, 0).sin()  # <- single-stream
    return rows


def step(mode, rows, streams):
    if mode == "branches":
        return [head(rows) for _ in streams]
    if mode == "chain":
        return [rows := head(rows) for _ in streams]
    results = []
    current = torch.cuda.current_stream()
    for stream in streams:
        stream.wait_stream(current)
        rows.record_stream(stream)
        with torch.cuda.stream(stream):
            results.append(head(rows))
        results[-1].record_stream(current)
    for stream in streams if mode == "streams" else []:
        current.wait_stream(stream)
    return results


def main(mode):
    torch.manual_seed(0)
    rows = torch.randn(4096, 8, device="cuda")
    streams = [torch.cuda.Stream() for _ in range(HEADS)]
    for number in range(WARM_UP + STEPS):
        if number == WARM_UP:
            torch.cuda.synchronize()
            start = time.perf_counter()
        first, second, third, fourth = step(mode, rows, streams)
        rows = (first + second + third + fourth) / HEADS  # <- race
    torch.cuda.synchronize()
    took = (time.perf_counter() - start) * 1e3 / STEPS
    print(f"step_ms={took:.4f} checksum={rows.sum().item():.7g}")


if __name__ == "__main__":
    main(sys.argv[1])
