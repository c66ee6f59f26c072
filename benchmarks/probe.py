"""Time a piece of Python in a process of its own."""

import json
import subprocess
import sys
import time
from typing import NamedTuple

# The child reports on itself, so that its figures are its own.
PROBE = """
import atexit, json, sys, time
def report():
    try:
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
    except OSError:
        peak = float("nan")
    print("\\n" + json.dumps([time.process_time(), peak]), file=sys.stderr)
atexit.register(report)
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
