"""A launch-bound PyTorch training step: many small layers. Prints the median step's time.

With --deep its forward pass runs under a hundred Python frames, as in a training framework.
With --turns it does so for each line on stdin, so that several copies can take turns.
"""

import statistics
import sys
import time
from typing import Callable

import torch

WARM_UP, STEPS = 10, 80


def nested(depth: int, body: Callable[[], torch.Tensor]) -> torch.Tensor:
    return nested(depth - 1, body) if depth else body()


def main() -> None:
    layers = [layer for _ in range(40) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    parameters = list(model.parameters())
    inputs = torch.randn(32, 64, device="cuda")
    for _ in sys.stdin if "--turns" in sys.argv else [""]:
        times = []
        for _ in range(WARM_UP + STEPS):
            start = time.perf_counter()
            outputs = nested(100 if "--deep" in sys.argv else 0, lambda: model(inputs))
            gradients = torch.autograd.grad(outputs.square().mean(), parameters)
            with torch.no_grad():
                for parameter, gradient in zip(parameters, gradients):
                    parameter.sub_(gradient, alpha=1e-3)
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        print(f"work took {statistics.median(times[WARM_UP:]) * 1e3:.3f} ms", flush=True)


if __name__ == "__main__":
    main()
