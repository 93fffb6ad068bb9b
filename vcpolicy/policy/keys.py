"""What to say about a key that nothing reads: it has moved, is retired, is in the wrong place or is misspelt."""

from vcpolicy.documents import KeyPath
from vcpolicy.documents.schema import closest, suggestion
from vcpolicy.policy.model import ACTIONS, SWITCHES


def _moved(key: str, plugin: str) -> str:
    return f'it has moved: write "{key}" in the arguments of the {plugin} plugin'


_RETIRED = {
    "logLevel": "set verbosity with the scheduler's -v flag, and remove this key",
    "predicate.GPUSharingEnable": _moved("deviceshare.GPUSharingEnable", "deviceshare"),
    "predicate.GPUNumberEnable": _moved("deviceshare.GPUNumberEnable", "deviceshare"),
    "predicate.VGPUEnable": _moved("deviceshare.VGPUEnable", "deviceshare"),
    "predicate.NodeLockEnable": _moved("deviceshare.NodeLockEnable", "deviceshare"),
    "predicate.ProportionalEnable": _moved("proportional.enable", "resource-strategy-fit"),
    "predicate.resources": _moved("proportional.resources", "resource-strategy-fit"),
    "predicate.DynamicResourceAllocationEnable": (
        "it is retired: since Volcano v1.15.0 only the DynamicResourceAllocation feature gate decides, so remove it"
    ),
    "predicate.MemoryPressureEnable": "it is retired: a node under pressure has a taint, so remove it",
    "predicate.DiskPressureEnable": "it is retired: a node under pressure has a taint, so remove it",
    "predicate.PIDPressureEnable": "it is retired: a node under pressure has a taint, so remove it",
    "enableNamespaceOrder": "it is retired: give each tenant a queue to share between them, and remove it",
    "overcommit-factor": _moved("overcommit-factor", "overcommit"),
    "CPUUsageAvg.5m": 'it is retired: write "cpu"',
    "MEMUsageAvg.5m": 'it is retired: write "mem"',
}
_TOP_LEVEL = ("actions", "tiers", "configurations", "metrics", "solver")


def _fix(key: str, known: list[str]) -> str:
    if key in _RETIRED:
        return _RETIRED[key]
    if key.startswith("predicate.resources."):
        return _moved("proportional.resourceProportion", "resource-strategy-fit")
    if dotted := [name for name in known if name.startswith(f"{key}.")]:
        return f"these keys are written flat, with their dots: {', '.join(dotted)}"
    if prefixed := [name for name in known if name.endswith(f".{key}")]:
        return suggestion(prefixed[0], known) if len(prefixed) == 1 else f"choose from {', '.join(prefixed)}"
    return suggestion(key, known)


def unknown_in_policy(path: KeyPath, known: list[str]) -> str:
    key = str(path[-1])
    fix = _fix(key, known)
    if key not in _RETIRED and not closest(key, known):
        if key in _TOP_LEVEL:
            fix = "it belongs at the top level, so remove its indentation"
        elif "arguments" in known:
            fix = 'if it is an argument, indent it under "arguments"'
        elif key in SWITCHES or key == "arguments":
            fix = 'indent it to the level of its plugin\'s "name"'
        elif key == "name" and "plugins" in known:
            fix = 'list plugins under "plugins"'
    return f'unknown key "{key}"; {fix}'


def unknown_argument(owner: str, path: KeyPath, known: list[str]) -> str:
    key = str(path[-1])
    if len(path) == 1 and key in SWITCHES:
        fix = 'it is a switch, so put it beside "name", outside "arguments"'
    elif (owner, key) == ("rescheduling", "pods"):
        fix = "only cpu and memory are measured, so remove it"
    elif len(path) == 1 and not known and key not in _RETIRED:
        fix = f"{owner} takes no arguments, so remove it"
    else:
        fix = _fix(key, known)
    return f'unknown argument "{key}" of {owner}; {fix}'


def unknown_action(name: str) -> str:
    if not name:
        return "an action's name is empty; remove the spare comma, or name an action"
    if name in ("elect", "reserve"):
        return f'the action "{name}" is retired; the sla plugin holds room for jobs that have waited long'
    words = name.replace(";", " ").split()
    if len(words) > 1 and all(word in ACTIONS for word in words):
        return f'unknown action "{name}"; separate actions with commas'
    return f'unknown action "{name}"; {suggestion(name, ACTIONS)}'
