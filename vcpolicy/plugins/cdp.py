"""A pod that has just started is left alone for a while."""

from vcpolicy.api import Plugin, Pod, Running, VictimRule, hookimpl, parse_duration, seconds_of

_KEY = "volcano.sh/cooldown-time"


def _cools(pod: Pod) -> bool:
    return _KEY in pod.labels or _KEY in pod.annotations


class Cooldown(Plugin):
    """Evicts no pod until its `volcano.sh/cooldown-time` has passed since it was scheduled."""

    impartial = True

    @hookimpl
    def protections(self, running: Running) -> tuple[VictimRule, ...]:
        cycle = running.cycle

        def cooled(pod: Pod) -> bool:
            try:
                cooldown = parse_duration(pod.labels[_KEY] if _KEY in pod.labels else pod.annotations[_KEY])
            except ValueError as error:
                cycle.notice(f"pod {pod.key} is never evicted, because of its {_KEY}: {error}")
                return False
            if pod.scheduled and pod.scheduled.status in ("True", True):
                end = seconds_of(pod.scheduled.last_transition_time) + cooldown
            else:  # bound so lately that its status does not show it
                end = cycle.now + cooldown if pod.state == "bound" else pod.started + cooldown
            cycle.wake_at(end)
            return cycle.now >= end

        allowed = ~running.per_pod(_cools, lasting=True)
        rows = (~allowed).nonzero()[0]
        allowed[rows] = [cooled(running.pods[row]) for row in rows.tolist()]
        return (VictimRule("in their cooldown", allowed),)
