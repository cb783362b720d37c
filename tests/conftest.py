import functools
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from structattack.engine.victims.locate import keep_private

keep_private()
os.environ.pop("RAY_ADDRESS", None)  # Every test with workers would be sent to the developer's own cluster.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (Ray's workers would wait for the other test processes)
# A shell starts a background job with SIGINT ignored, and the commands that the tests start would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.support")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under xdist a file's tests share a process, and so their fixtures. A machine has one current Ray cluster."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        item.add_marker(pytest.mark.xdist_group("ray" if item.path.parent.name == "runtime" else str(item.path)))


@pytest.fixture(scope="session")
def corpora():
    """The folder of public corpora that docs/development.md describes."""
    folder = os.environ.get("STRUCTATTACK_CORPORA")
    if not folder:
        pytest.skip("STRUCTATTACK_CORPORA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a family's name to the folder of a tiny trained victim, whose name says nothing of the family."""
    from tests.support.tiny import train_tiny

    return functools.cache(lambda family: train_tiny(family, tmp_path_factory.mktemp("release-7")))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Exported graphs go to a scratch folder, and Hub models stay where they are."""
    from huggingface_hub.constants import HF_HOME

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
