"""The `streamcheck` command, which does all the work."""

import subprocess
from pathlib import Path


class Error(RuntimeError):
    """Its text names the cause, and the way out."""


def executable() -> str:
    """The one that came with this module. One on the PATH may be of another version."""
    for prefix in Path(__file__).resolve().parents:
        if (path := prefix / "bin/streamcheck").is_file():
            return str(path)
    raise Error(f"there is no bin/streamcheck in any folder above {__file__}; install it again")


def output_of(*arguments: str) -> str:
    done = subprocess.run([executable(), *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                          encoding="utf-8", errors="replace", check=False)
    if done.returncode != 0:
        raise Error(done.stderr.strip())
    return done.stdout
