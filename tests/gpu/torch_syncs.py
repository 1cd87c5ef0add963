"""Waits for each step's products before it prepares the next, although it reads none of them."""

import time

import torch

torch.manual_seed(0)
weights = torch.randn(4096, 4096).cuda() / 64
state = torch.randn(4096, 4096).cuda()
for _ in range(60):
    until = time.perf_counter() + 0.002
    while time.perf_counter() < until:
        pass
    state = torch.tanh(state @ weights)
    torch.cuda.synchronize()  # <- sync
print(state.sum().item())
