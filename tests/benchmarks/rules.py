"""What ten rules of all six kinds add to a cycle: python -m tests.benchmarks.rules YARDSTICK [--nodes 1000]"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.benchmarks.timing import figure
from vcpolicy import load_policy, load_snapshot, schedule
from vcpolicy.plugins.rules import Rules
from vcpolicy.testing import policy_with

# They bind, but leave room for every pod, so that both cycles place the same number.
RULES = yaml.safe_load("""
filter:
- name: team-0-stays-out-of-zone-0
  when: job.queue == "team-0"
  require: node.labels["topology.kubernetes.io/zone"] != "zone-0"
- name: big-pods-avoid-a-rack
  when: pod.requests.cpu > 6.0
  require: node.labels[?"example.com/rack"].orValue("") != "rack-3"
- name: cpu-work-leaves-cores-for-gpus
  when: pod.requests.gpu == 0.0
  require: node.free.cpu - pod.requests.cpu >= node.free.gpu * 2.0
score:
- name: preferred-model
  value: node.labels["example.com/gpu"] == pod.labels[?"model"].orValue("a")
  weight: 0.05
- name: team-1-packs-gpus
  when: job.queue == "team-1"
  value: 10.0 * node.used.gpu / node.allocatable.gpu
order:
- {name: small-first, by: -job.minMember}
admit:
- {name: no-giants, require: job.minMember <= 512}
- {name: sane-memory, require: job.requests.memory <= quantity("64Ti")}
protect:
- {name: young, when: pod.runtime < duration("10m")}
limit:
- {name: per-queue, per: job.queue, max: {gpu: 1000000}}
""")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("--nodes", default="1000")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--scenarios", nargs="+", default=["gangs", "singles"])
    options = parser.parse_args()
    plain = load_policy(options.yardstick / "default.conf")
    policies = [plain, policy_with(Rules, RULES, policy=plain)]
    for scenario in options.scenarios:
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            script = options.yardstick / "scenarios.py"
            arguments = [scenario, "--nodes", options.nodes, "--seed", options.seed]
            subprocess.run([sys.executable, script, *arguments], stdout=file, check=True)
            snapshot = load_snapshot(file.name)
        runs = [
            [((plan := schedule(snapshot, policy)).seconds["cycle"], len(plan.binds)) for policy in policies]
            for _ in range(options.repeats)
        ]
        (without, bound), (ruled, ruled_bound) = map(min, zip(*runs, strict=True))
        if bound != ruled_bound:
            raise SystemExit(f"{scenario}: {ruled_bound} pods are bound with the rules, and {bound} without")
        beside, met = f"{ruled / without:.2f} × without them", ruled / without <= 1.5
        figure(
            f"A cycle of `{scenario}` with ten CEL rules", int(options.nodes), f"{ruled:.2f} s", beside, "1.5 ×", met
        )


if __name__ == "__main__":
    main()
