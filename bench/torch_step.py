"""A launch-bound PyTorch training step: many small layers. Prints the median step's time.

With --turns it does so for each line on stdin, so that several copies can take turns.
"""

import statistics
import sys
import time

import torch

WARM_UP, STEPS = 10, 80


def main() -> None:
    layers = [layer for _ in range(40) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    parameters = list(model.parameters())
    inputs = torch.randn(32, 64, device="cuda")
    for _ in sys.stdin if "--turns" in sys.argv else [""]:
        times = []
        for _ in range(WARM_UP + STEPS):
            start = time.perf_counter()
            gradients = torch.autograd.grad(model(inputs).square().mean(), parameters)
            with torch.no_grad():
                for parameter, gradient in zip(parameters, gradients):
                    parameter.sub_(gradient, alpha=1e-3)
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        print(f"work took {statistics.median(times[WARM_UP:]) * 1e3:.3f} ms", flush=True)


if __name__ == "__main__":
    main()
