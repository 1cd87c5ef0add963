"""`torch_chores.py NAME [WORKERS]` trains a model while the host holds the GPU up in one way."""

import io
import os
import sys
import tempfile
import time

import numpy
import torch
from PIL import Image

WARM_UP, STEPS = 4, 24


def decode_jpeg(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def shrink(image):
    return image.resize((64, 64))


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        file = io.BytesIO()
        pixels = numpy.random.default_rng(0).integers(0, 255, (768, 768, 3), "uint8")
        Image.fromarray(pixels).save(file, "JPEG")
        self.data = file.getvalue()

    def __len__(self):
        return 4 * (WARM_UP + STEPS)

    def __getitem__(self, index):
        return torch.from_numpy(numpy.array(shrink(decode_jpeg(self.data)))).float().flatten()


def many_layers(values):
    for _ in range(100):
        values = values.tanh()
    return values


def main(name, fixed, after_step=lambda: None):
    if name == "slow-workers":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:3])
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(12288, 1024), torch.nn.ReLU(),
                                torch.nn.Linear(1024, 10)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
    workers = {"no-workers": 0, "few-workers": 1, "slow-workers": 2}.get(name)
    batches = ([torch.zeros(4, 12288).pin_memory()] * (WARM_UP + STEPS) if workers is None else
               torch.utils.data.DataLoader(Photos(), 4, num_workers=fixed or workers))
    for step, batch in enumerate(batches):  # <- loader
        if step == WARM_UP:
            torch.cuda.synchronize()
            start = time.perf_counter()
        inputs = batch.to("cuda", non_blocking=True).repeat(2048, 1)
        loss = model(inputs).square().mean()  # <- forward
        optimizer.zero_grad()
        loss.backward()  # <- backward
        optimizer.step()
        if name == "checkpoint" and step % 4 == 3:
            with tempfile.TemporaryFile() as file:
                torch.save(model.state_dict(), file)  # <- checkpoint
        if name == "compile" and step % 8 == 3:
            torch.cuda.synchronize()  # or the GPU's queue would hide it
            torch.compiler.reset()
            torch.compile(many_layers, backend="eager")(inputs[:4])  # <- compile
        after_step()
    torch.cuda.synchronize()
    print(f"step_ms={(time.perf_counter() - start) * 1e3 / STEPS:.3f}")


def profile(file):
    with torch.profiler.profile(
            with_stack=True, schedule=torch.profiler.schedule(wait=5, warmup=2, active=5, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(file)) as profiler:
        main("no-workers", 0, profiler.step)


if __name__ == "__main__":
    if sys.argv[1] == "profile":
        profile(sys.argv[2])
    else:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0)
