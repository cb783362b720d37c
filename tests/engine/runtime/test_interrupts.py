import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from structattack.engine.runtime.interrupts import deferred_interrupts
from tests.support.commands import ROOT


@pytest.mark.parametrize("error", [None, OSError])
def test_an_interrupt_comes_at_the_end_of_the_block_even_if_that_fails(error):
    steps = []
    with pytest.raises(KeyboardInterrupt), deferred_interrupts():
        signal.raise_signal(signal.SIGINT)
        steps.append("finished")
        if error:
            raise error
    assert steps == ["finished"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_ignored_signal_stays_ignored(request):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with deferred_interrupts():
        signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN


def test_another_thread_leaves_the_handlers_alone():
    with ThreadPoolExecutor(1) as thread:
        handler = thread.submit(deferred_interrupts()(signal.getsignal), signal.SIGINT).result()
    assert handler is signal.default_int_handler


def test_the_suite_inherits_no_ignored_sigint_and_no_cluster():
    child = "import os, signal; print(signal.getsignal(signal.SIGINT) != signal.SIG_IGN, os.getenv('RAY_ADDRESS'))"
    suite = "import subprocess, sys, tests.conftest; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    background = ["sh", "-c", '"$@" & wait', "sh", sys.executable, "-c", suite, child]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "RAY_ADDRESS": "local"}
    assert subprocess.check_output(background, env=environment, cwd=ROOT, text=True) == "True None\n"
