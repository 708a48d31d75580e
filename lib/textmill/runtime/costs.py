"""The time and memory that a step uses, and the software versions that it ran with."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from textmill.core.archive import State

_LIBRARIES = ("textmill", "numpy", "scipy", "polars", "pyarrow", "liblinear-official", "regex")


def _get_cpu_seconds() -> float:
    import psutil

    total = sum(os.times()[:4])  # includes terminated child processes
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(worker.cpu_times()[:2])
    return total


def _get_peak_memory_bytes() -> int:
    try:
        import resource
    except ImportError:  # Windows
        import psutil

        memory = psutil.Process().memory_info()
        return int(getattr(memory, "peak_wset", memory.rss))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


@contextmanager
def measure_costs(costs: State, step_name: str) -> Iterator[None]:
    """Store the block's wall time, CPU time and peak memory in `costs[step_name]`.

    Peak memory is that of this process, from its start to the end of the block.
    """
    wall_start, cpu_start = time.perf_counter(), _get_cpu_seconds()
    yield
    costs[step_name] = {
        "wall_seconds": round(time.perf_counter() - wall_start, 2),
        "cpu_seconds": round(_get_cpu_seconds() - cpu_start, 2),
        "peak_megabytes": round(_get_peak_memory_bytes() / 1e6),
    }


@cache
def _get_library_versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def get_provenance() -> dict[str, str]:
    """Return the Python and library versions, and the working directory's git revision, if any."""
    versions = {"python": platform.python_version()} | _get_library_versions()
    if Path(".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "rev-parse", "--short", "HEAD"]
            result = subprocess.run(command, capture_output=True, text=True, check=True)
            versions["git"] = result.stdout.strip()
    return versions
