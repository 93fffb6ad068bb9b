"""The cluster's own pods stay."""

from vcpolicy.api import Plugin, Pod, Running, VictimRule, hookimpl


def _ordinary(pod: Pod) -> bool:
    return pod.namespace != "kube-system" and pod.priority_class not in (
        "system-cluster-critical",
        "system-node-critical",
    )


class Conformance(Plugin):
    """Never evicts a pod in kube-system or one of a system-critical priority class."""

    impartial = True

    @hookimpl
    def protections(self, running: Running) -> tuple[VictimRule, ...]:
        return (VictimRule("in kube-system or of a critical class", running.per_pod(_ordinary, lasting=True)),)
