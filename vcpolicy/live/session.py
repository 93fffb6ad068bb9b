"""One term of scheduling: from the first lists until the lease is lost or the process stops."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import Node, Pod, PodGroup, Queue
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.live.acting import Actor
from vcpolicy.live.client import Client
from vcpolicy.live.events import Events
from vcpolicy.live.logs import Problems, log
from vcpolicy.live.metrics import Metrics, Standing
from vcpolicy.live.mirror import Mirror
from vcpolicy.live.outlet import Outlet
from vcpolicy.live.reload import PolicyFile
from vcpolicy.live.settings import Settings
from vcpolicy.live.shadow import Shadow
from vcpolicy.live.usage import UsageWatch
from vcpolicy.live.watch import Watch
from vcpolicy.live.writer import Writer

T = TypeVar("T")

# How long the echoes of our own writes gather before a cycle takes them in.
ECHO_SECONDS = 0.25
LONGEST_REST_SECONDS = 1.0
_COUNTED = (Node, Pod, PodGroup, Queue)


class Session:
    def __init__(
        self, settings: Settings, client: Client, policy: PolicyFile, metrics: Metrics, state: Mapping[str, Any]
    ) -> None:
        scope = settings.scope
        self.plugin_state = state
        self._settings, self._policy, self._metrics = settings, policy, metrics
        self._problems = problems = Problems()
        self._due = asyncio.Event()
        self._wake_at: float | None = None
        self._echo_timer: asyncio.TimerHandle | None = None
        self._scheduler: Scheduler | None = None
        self._in_force = policy.policy
        self._cycling_since: float | None = None
        self.mirror = Mirror(scope, problems, self.wake)
        self.writer = Writer(problems)
        self.watches = {
            kind: Watch(client, kind, self.mirror, problems, settings.watch_seconds, scope.can_do_without, self.wake)
            for kind in scope.kinds
        }
        self._usage = UsageWatch(lambda: policy.policy.metrics, client, self.mirror, problems)
        events = Events(client, self.writer, problems, scope.scheduler_names)
        self._actor = (
            Shadow(self.mirror, metrics, settings.shadow_grace, settings.as_json)
            if settings.shadow
            else Actor(Outlet(client, self.mirror, self.writer, events, problems, metrics))
        )

    def wake(self, pressing: bool = True) -> None:
        if pressing:
            self._due.set()
        elif self._echo_timer is None:
            self._echo_timer = asyncio.get_running_loop().call_later(ECHO_SECONDS, self._due.set)

    def faults(self) -> list[str]:
        limit = self._settings.stuck_seconds
        since = time.monotonic() - limit
        silent = [kind for kind, watch in self.watches.items() if watch.heard < since - self._settings.watch_seconds]
        found = [f"the watch of {KINDS[kind].plural} has been down for over {limit:g}s" for kind in silent]
        if self._cycling_since is not None and self._cycling_since < since:
            found.append(f"no cycle has finished for over {limit:g}s")
        return found

    async def watch(self) -> None:
        await race(self._usage.run(self.wake), *(watch.run() for watch in self.watches.values()))

    async def cycles(self) -> None:
        writer = None if self._settings.shadow else self.writer
        self._metrics.standing = Standing(watches=list(self.watches.values()), writer=writer)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds_to_deadline()):
                    await self._due.wait()
            self._due.clear()
            if self._echo_timer:
                self._echo_timer.cancel()
                self._echo_timer = None
            if not self._ready():
                await self._due.wait()
                continue
            started = time.monotonic()
            self._cycling_since = self._cycling_since or started
            try:
                await self._cycle()
            except Exception:
                self._problems.report("cycle", "a cycle failed; it is tried again each second", logging.ERROR)
                self._scheduler = None
                self._due.set()
                await asyncio.sleep(LONGEST_REST_SECONDS)
            else:
                self._cycling_since = None
                self._problems.end("cycle", "cycles succeed again")
                # Under a flood of changes, cycles leave half of the time to the watches and the writes.
                await asyncio.sleep(min(time.monotonic() - started, LONGEST_REST_SECONDS))

    def _ready(self) -> bool:
        """While the watch of pods or nodes is down, a node may have less room than we think."""
        current = self.watches[Pod.kind].current and self.watches[Node.kind].current
        return current and self._usage.asked and all(watch.loaded for watch in self.watches.values())

    def _seconds_to_deadline(self) -> float | None:
        waits = [moment - time.time() for moment in (self._wake_at, self._actor.wake_at) if moment is not None]
        if (lapse := self.mirror.debts.next_lapse) is not None:
            waits.append(lapse - time.monotonic())
        return min(waits, default=None)

    async def _cycle(self) -> None:
        first = not self.mirror.cluster.revision
        self._actor.prepare()
        cluster = self.mirror.cluster
        if first:
            counts = (f"{len(cluster.objects.get(each.kind, ()))} {KINDS[each.kind].plural}" for each in _COUNTED)
            log.info("%s: %s", "shadowing" if self._settings.shadow else "scheduling", ", ".join(counts))
        if self._scheduler is None or self._in_force is not self._policy.policy:
            self._in_force = self._policy.policy
            running = replace(self._in_force, extenders="ask" if self._settings.shadow else "tell")
            self._scheduler = Scheduler(running, self.plugin_state)
            if not self._settings.shadow:  # A shadow needs its verdict within the cycle.
                self._scheduler.solver.wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self.wake)
        scheduler = self._scheduler
        plan = await _in_thread(partial(scheduler.cycle, cluster))
        waiting = dict(scheduler.waiting)
        if not self._actor.apply(plan, waiting):
            scheduler.forget()
        self._wake_at, self.plugin_state = plan.wake_at, scheduler.state()
        for notice in plan.notices:
            self._problems.report(notice, notice)
        standing = self._metrics.standing
        standing.waiting, standing.queues, standing.specs = waiting, plan.queues, cluster.all(Queue)
        standing.plugins_gauges = partial(scheduler.gauges, cluster)
        self._metrics.cycled(plan)
        figures = 1000 * plan.seconds["cycle"], len(plan.binds), len(plan.evictions), len(waiting)
        log.debug("cycle of %.1f ms: %d binds, %d evictions, %d jobs wait", *figures)


async def race(*coroutines: Coroutine[Any, Any, Any]) -> None:
    """Run them until one ends or raises, and stop the others."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _in_thread(work: Callable[[], T]) -> T:
    """A thread of its own keeps the lease and the watches alive, and as a daemon it cannot hold up an exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="cycle", daemon=True).start()
    return await asyncio.wrap_future(result)
