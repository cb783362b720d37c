import contextlib
import signal

import pytest

from structattack.engine import attack
from structattack.engine.runtime.ray_private import import_ray, no_api_server
from structattack.engine.runtime.ray_start import NO_PROBES
from tests.engine.runtime.support import ROWS
from tests.support.commands import ROOT
from tests.support.sentences import write_rows
from tests.support.taggers import moody


@pytest.fixture(scope="session")
def truth():
    return list(attack(ROWS, moody))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("structattack.engine.runtime.driver._MOST_ROWS", 40)
    return write_rows(tmp_path / "data.jsonl", ROWS)


@pytest.fixture(scope="module")
def start_cluster():
    """Starts a cluster on loopback, which the module's tests share."""
    import_ray(loopback=True)
    from ray.cluster_utils import Cluster

    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(pytest.MonkeyPatch.context()).setenv("PYTHONPATH", str(ROOT))
        cleanup.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # Each node takes it over.

        def start(**head):
            with no_api_server():
                cluster = Cluster(initialize_head=True, head_node_args=head | NO_PROBES)
            cleanup.callback(cluster.shutdown)
            return cluster

        yield start
