"""`framework_program.py NAME` waits for the GPU after each launch, in that framework's way."""

import sys
import time

STEPS = 30


def think():
    time.sleep(0.002)


def with_cupy():
    import cupy
    matrix = cupy.ones((4096, 4096), dtype=cupy.float32)
    for _ in range(STEPS):
        think()
        total = (matrix @ matrix).sum()
        float(total)  # <- cupy


def with_jax():
    import jax
    step = jax.jit(lambda matrix: (matrix @ matrix).sum())
    matrix = jax.numpy.ones((8192, 8192))
    for _ in range(STEPS):
        think()
        total = step(matrix)  # <- jax
        float(total)  # <- jax-wait


def with_numba():
    import numpy
    numpy.row_stack = numpy.vstack  # numba-cuda still asks for it, and NumPy 2.5 has dropped it
    from numba import cuda

    @cuda.jit
    def count(out):
        for i in range(300_000):
            out[0] = out[0] * 0.5 + i

    out = cuda.to_device(numpy.zeros(1))
    for _ in range(STEPS):
        think()
        count[1, 1](out)
        cuda.synchronize()  # <- numba


def with_triton():
    import torch
    import triton
    global tl
    import triton.language as tl

    @triton.jit
    def fill(out):
        tl.store(out + tl.arange(0, 32), 1.0)

    out = torch.empty(32, device="cuda")
    for _ in range(5000):
        fill[(1,)](out)  # <- triton


def with_profiler():
    import torch
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        for _ in range(STEPS):
            torch.ones(8, device="cuda")


def with_torchrun():
    import torch
    import torch.distributed
    torch.distributed.init_process_group("gloo")  # NCCL refuses two ranks on one GPU
    matrix = torch.ones(4096, 4096, device="cuda")
    (matrix @ matrix).sum().item()
    torch.distributed.barrier()
    for _ in range(STEPS * 4):
        matrix @ matrix
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


globals()["with_" + sys.argv[1]]()
