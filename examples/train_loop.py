"""A PyTorch training loop that uploads from pageable memory and reads its loss at every step.

--pinned and --no-item each fix one of the two, and --fixed fixes both.
"""

import sys
import time

import torch

BATCH, WIDTH, STEPS, WARM_UP = 4096, 2048, 40, 5


def prepare_batch() -> None:
    """Stands for 2 ms of decoding and augmenting on the CPU."""
    end = time.perf_counter() + 0.002
    while time.perf_counter() < end:
        pass


def main() -> None:
    pinned = "--pinned" in sys.argv or "--fixed" in sys.argv
    no_item = "--no-item" in sys.argv or "--fixed" in sys.argv
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(BATCH, WIDTH, pin_memory=pinned)
    losses = []
    for step in range(-WARM_UP, STEPS):
        if step == 0:
            torch.cuda.synchronize()
            torch.cuda.nvtx.range_push("work")
            start = time.perf_counter()
        prepare_batch()
        inputs = batch.to("cuda", non_blocking=pinned)  # <- pageable-memory
        loss = model(inputs).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach() if no_item else loss.item())  # <- host-sync
    torch.cuda.synchronize()
    torch.cuda.nvtx.range_pop()
    print(f"work took {(time.perf_counter() - start) * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
