"""Two real NCCL ranks."""

import sys

import pytest

from expectations import RANKS_SOURCE, TORCH_RANKS, assert_chained_products
from harness import EXAMPLES, needs, record, report

pytestmark = pytest.mark.gpu


@needs("torch")
@pytest.mark.parametrize("name", TORCH_RANKS)
def test_pytorch(name, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # The launcher ends the rank that hangs when the other one fails.
    record(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
           "--master-addr=127.0.0.1", RANKS_SOURCE, name, status=int(name == "hang"))
    TORCH_RANKS[name](report())


@pytest.mark.skipif(not (EXAMPLES / "exposed_communication").exists(), reason="no NCCL or cuBLAS")
def test_products_and_sums_that_take_turns():
    record(EXAMPLES / "exposed_communication")
    record(EXAMPLES / "exposed_communication", "--fixed", output="twin.sqlite")
    assert_chained_products(report("trace.sqlite"), report("twin.sqlite"))
