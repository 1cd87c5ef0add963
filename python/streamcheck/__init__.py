"""Records a part of a script or a notebook, and says why its GPU work did not overlap.

    import streamcheck  # before CUDA starts

    with streamcheck.record() as run:
        train()
    print(run.report())

The import arms this process and those that it starts. Nothing is recorded outside `record()`.
"""

from ._command import Error
from ._recording import Run, record
from ._report import Report

__all__ = ["Error", "Report", "Run", "record"]
