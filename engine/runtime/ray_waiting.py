"""Wait for Ray to place actors. Their pending requests are what makes an autoscaler add nodes."""

import time
from collections.abc import Sequence
from typing import Any

from structattack.engine.errors import UserError
from structattack.engine.runtime.ray_placement import Placement
from structattack.engine.runtime.ray_private import read_autoscaler
from structattack.engine.runtime.ray_start import Notify

PLACING_SECONDS = 180.0  # A fixed cluster has this long to start the first actor.
SCALING_SECONDS = 1800.0  # An autoscaler has this long, as a GPU node must boot and then pull a large image.
GATHERING_SECONDS = 30.0  # After this long, one actor is enough to start with. Autoscalers report every 5 seconds.
NOTE_SECONDS = 60.0
_POLL_SECONDS = 1.0


def placed_now(ray: Any, pings: Sequence[Any]) -> set[Any]:
    """A ping is an actor's `__ray_ready__` call, which is answered as soon as the actor's process exists."""
    return set(ray.wait(list(pings), num_returns=len(pings), timeout=0)[0])


def wait_for_actors(placement: Placement, pings: Sequence[Any], notify: Notify) -> None:
    """Return when all the actors are placed or, after a while, when any is. The others stay asked for."""
    limit = SCALING_SECONDS if placement.autoscales else PLACING_SECONDS
    present, resources = placement.present(), f"{placement.resource}s"
    # A cluster that will not grow at all is too small. One that stops growing halfway is used as far as it got.
    may_refuse = placement.autoscales and present < placement.wanted
    if may_refuse:
        notify(
            f"The cluster has {present} of the {placement.wanted} {resources} needed. "
            f"Waiting up to {limit / 60:.0f} minutes for its autoscaler to add nodes."
        )
    began = noted = time.monotonic()
    while True:
        ready, pending = placement.ray.wait(list(pings), num_returns=len(pings), timeout=_POLL_SECONDS)
        if not pending:
            return
        if may_refuse:
            autoscaler = read_autoscaler()
            may_refuse = not autoscaler.launching and placement.present() <= present
            if may_refuse and {placement.resource: placement.each} in autoscaler.infeasible:
                raise placement.too_small(present, "can have")
        now = time.monotonic()
        if ready and now - began > GATHERING_SECONDS:
            notify(f"The cluster has placed {len(ready)} of {len(pings)} workers. The rest join when there is room.")
            return
        if now - began > limit:
            raise UserError(
                f"The cluster found no room for a worker in {limit / 60:.0f} minutes. "
                f"`ray status` shows what its {resources} are doing. The same command resumes."
            )
        if now - noted > NOTE_SECONDS:
            notify(f"Still waiting for a worker, after {(now - began) / 60:.0f} of {limit / 60:.0f} minutes.")
            noted = now
