"""A launch-bound PyTorch training step: many small layers.

Each line on stdin, `NAME COUNT`, runs that many steps. With the name `deep-torch` the forward pass
runs under a hundred Python frames, as in a training framework.
"""

import sys
import time
from typing import Callable

import torch


def nested(depth: int, body: Callable[[], torch.Tensor]) -> torch.Tensor:
    return nested(depth - 1, body) if depth else body()


def main() -> None:
    layers = [layer for _ in range(40) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    parameters = list(model.parameters())
    inputs = torch.randn(32, 64, device="cuda")
    for name, steps in map(str.split, sys.stdin):
        start = time.perf_counter()
        for _ in range(int(steps)):
            outputs = nested(100 if name == "deep-torch" else 0, lambda: model(inputs))
            gradients = torch.autograd.grad(outputs.square().mean(), parameters)
            with torch.no_grad():
                for parameter, gradient in zip(parameters, gradients):
                    parameter.sub_(gradient, alpha=1e-3)
            torch.cuda.synchronize()
        print(f"work took {(time.perf_counter() - start) * 1e3:.3f} ms", flush=True)


if __name__ == "__main__":
    main()
