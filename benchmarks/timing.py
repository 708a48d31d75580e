"""Helpers that time calls and subprocesses, and print the results."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from textmill.core.files import get_cache_directory
from textmill.core.result_table import ResultTable
from textmill.reporting.tables import to_markdown

TEXTMILL_COMMAND = (sys.executable, "-m", "textmill")


def time_call(function, *arguments) -> float:
    """Return the wall time of `function(*arguments)`, in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_process(*command, store=None, include_workers=False, **options) -> tuple[float, float]:
    """Run `command`, and return its wall time in seconds and its peak memory in gigabytes.

    `store` is the cache directory; by default it is a new, empty one. With `include_workers`,
    the memory of child processes counts too. `options` are passed to `Popen`.
    """
    with tempfile.TemporaryDirectory() as empty_store, tempfile.TemporaryFile() as stderr:
        environment = os.environ | {
            "TEXTMILL_CACHE": str(store or empty_store),
            "DVC_NO_ANALYTICS": "1",
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Installed packages have bytecode.
        downloads_directory = get_cache_directory("downloads")
        if downloads_directory.is_dir():  # Downloads happen once, so they are not timed.
            Path(empty_store, "downloads").symlink_to(downloads_directory)
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)),
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            **options,
        )
        status, peak_bytes = wait_for_exit(process, include_workers)
        seconds = time.perf_counter() - start
        if status:
            stderr.seek(0)
            raise RuntimeError(f"{command} failed: {stderr.read().decode()[-2000:]}")
    return seconds, peak_bytes / 1e9


def wait_for_exit(process, include_workers) -> tuple[int, int]:
    """Poll `process` until it exits, and return its wait status and its peak memory in bytes."""
    peak_bytes = 0
    while True:
        exited_pid, status, _ = os.wait4(process.pid, os.WNOHANG)
        if exited_pid:
            return status, peak_bytes
        with suppress(psutil.Error, OSError):  # A process can exit while it is sampled.
            peak_bytes = max(peak_bytes, read_peak_rss(process.pid))
            if include_workers and (workers := process.children(recursive=True)):
                total_pss = sum(member.memory_full_info().pss for member in (process, *workers))
                peak_bytes = max(peak_bytes, total_pss)
                time.sleep(0.5)
        time.sleep(0.01)


def read_peak_rss(pid: int) -> int:
    """Return the peak resident set size of a process in bytes, or 0 if it has exited."""
    match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(match[1]) if match else 0


@contextmanager
def start_server(*arguments):
    """Start a textmill command that serves HTTP, and yield its URL and its process."""
    command = ["textmill", *map(str, arguments), "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in process.stderr)
            yield next(filter(None, matches))[0], process
        finally:
            process.terminate()


def run_interleaved(functions: dict, round_count: int) -> dict[str, list]:
    """Call every function once per round, and return each one's results under its key.

    Interleaving spreads any background load evenly over the functions.
    """
    results = {name: [] for name in functions}
    for _ in range(round_count):
        for name, function in functions.items():
            results[name].append(function())
    return results


def format_ratios(numerators: list[float], denominators: list[float]) -> str:
    """Return the median and range of the pairwise ratios."""
    ratios = [left / right for left, right in zip(numerators, denominators, strict=True)]
    return f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def build_ratio_row(
    work: str, dataset: str, peer: str, textmill_seconds: list[float], peer_seconds: list[float]
) -> dict:
    """Return a table row with both median times, and the peer's time over textmill's."""
    return {
        "work": work,
        "data": dataset,
        "peer": peer,
        "ours (s)": f"{median(textmill_seconds):.3g}",
        "peer (s)": f"{median(peer_seconds):.3g}",
        "ratio": format_ratios(peer_seconds, textmill_seconds),
    }


def select_names(available, arguments) -> list[str]:
    """Return the names in `available` that occur in `arguments`, or all if none does."""
    return [name for name in available if name in arguments] or list(available)


def print_table(title: str, rows: list[dict], *notes: str) -> None:
    print(to_markdown(ResultTable(title, rows, list(notes))), flush=True)


def print_progress(*rows: dict) -> None:
    print(*rows, file=sys.stderr, flush=True)
