"""Two NCCL ranks, which share a GPU if there is only one. The argument picks what they do."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANK = int(os.environ["RANK"])
STEPS = 14


def ddp(late):
    layers = [torch.nn.Linear(256, 256) for _ in range(4)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers).cuda(), bucket_cap_mb=0.5)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    batch = torch.ones(16384, 256, device="cuda")
    for step in range(STEPS):
        if late(step):
            time.sleep(0.03)  # <- late
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
        yield


def hang():
    total = torch.ones(1024, device="cuda")
    for step in range(STEPS):
        if RANK == 1 and step == 5:
            time.sleep(4)  # <- elsewhere
            os._exit(1)
        dist.all_reduce(total)  # <- entered
        total.sum().item()
        yield


def reduce_each(count, size):
    weight = torch.ones(4096, 4096, device="cuda")
    gradients = [torch.ones(size, device="cuda") for _ in range(count)]
    for _ in range(STEPS):
        for gradient in gradients:
            weight[:4096 * 4 // count] @ weight
            gradient.fill_(1)
            dist.all_reduce(gradient)  # <- each
        torch._foreach_mul_(gradients, 0.5)
        torch.cuda.synchronize()
        yield


def pipeline():
    activations, shuffled = torch.ones(2, 1 << 16, device="cuda")
    both = dist.new_group([0, 1])
    for _ in range(STEPS):
        activations.mul_(1)
        (dist.recv if RANK else dist.send)(activations, 1 - RANK)
        activations.mul_(1)
        (dist.send if RANK else dist.recv)(activations, 1 - RANK)
        dist.all_to_all_single(shuffled, activations)
        dist.all_reduce(shuffled, group=both)
        torch.cuda.synchronize()
        yield


JOBS = {"even": lambda: ddp(lambda step: False), "late": lambda: ddp(lambda step: RANK == 1),
        "turns": lambda: ddp(lambda step: step % 2 == RANK), "hang": hang, "pipeline": pipeline,
        "small": lambda: reduce_each(24, 256), "early": lambda: reduce_each(4, 1 << 20)}


def main():
    # NCCL accepts a shared GPU only from ranks that claim different hosts.
    os.environ.update(NCCL_HOSTID=f"host{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1",
                      NCCL_NVLS_ENABLE="0")
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    dist.init_process_group("nccl", device_id=torch.device("cuda", torch.cuda.current_device()))
    ends = [time.perf_counter() for _ in JOBS[sys.argv[1]]()]
    print(f"a step took {(ends[-1] - ends[3]) * 1e3 / len(ends[4:]):.3f} ms", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
