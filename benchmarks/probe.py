"""Time a piece of Python in a process of its own."""

import inspect
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


def peak_megabytes() -> float:
    """This process's peak memory, or NaN where the system does not say."""
    try:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except OSError:
        return float("nan")


# The child reports on itself, so that its figures are its own.
PROBE = f"""
import atexit, json, sys, time
from pathlib import Path
{inspect.getsource(peak_megabytes)}
atexit.register(
    lambda: print("\\n" + json.dumps([time.process_time(), peak_megabytes()]), file=sys.stderr)
)
"""
VISCTX = "from visctx.cli import main; main()"


class Measured(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # at the peak; NaN where the system does not say
    output: str


def measure(code: str, *arguments: object, env: dict[str, str] | None = None) -> Measured:
    start = time.perf_counter()
    command = [sys.executable, "-c", PROBE + code, *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=False)
    wall = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    return Measured(wall, *json.loads(done.stderr.splitlines()[-1]), done.stdout)
