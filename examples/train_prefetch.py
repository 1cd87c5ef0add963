"""A well-built PyTorch training loop: a side stream uploads the next batch from pinned memory."""

import torch

BATCH, WIDTH, STEPS = 4096, 2048, 45


def main() -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(BATCH, WIDTH, pin_memory=True)
    side = torch.cuda.Stream()
    buffers = [torch.randn(BATCH, WIDTH, device="cuda") for _ in range(2)]
    total = torch.zeros((), device="cuda")
    for step in range(STEPS):
        side.wait_stream(torch.cuda.current_stream())  # the last step is done with its buffer
        with torch.cuda.stream(side):
            buffers[(step + 1) % 2].copy_(batch, non_blocking=True)
        loss = model(buffers[step % 2]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
        torch.cuda.current_stream().wait_stream(side)
    print(f"mean loss {total.item() / STEPS:.4f}")


if __name__ == "__main__":
    main()
