"""Run the real commands in processes of their own."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from structattack.engine.runtime.folder import read_summary

ROOT = Path(__file__).parents[2]


def start(*arguments, prelude="", **options):
    """`prelude` is Python to run first."""
    program = f"{prelude}\nfrom structattack.cli.main import main\nmain()"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": "200"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes, **options)


def finish(process):
    out, err = process.communicate(timeout=240)
    return process.returncode, out, err


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def rows_done(folder):
    return (read_summary(folder) or {"rows": 0})["rows"]


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def all_gone(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True
