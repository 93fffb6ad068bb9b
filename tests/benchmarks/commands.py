"""Whole commands, start-up included, from JSON and from YAML.

python -m tests.benchmarks.commands YARDSTICK [--nodes 10 1000 5000]
"""

import json
import tempfile
import time
from pathlib import Path

import yaml

import vcpolicy
from tests.benchmarks.inputs import save, yardstick_parser
from tests.benchmarks.timing import each, figure, run

RECIPE = "jobs: 1000\nload: 0.9\nkinds: {all: {gpu: 1, cpu: 8, memory: 64Gi, duration: 1h}}\n"


def timings(yardstick, folder):
    """For each row, its input and a function from that file to seconds."""
    default, packing, reclaim = map(yardstick.policy, ("default", "packing", "reclaim"))
    case, recipe = folder / "case.yaml", folder / "recipe.yaml"
    recipe.write_text(RECIPE)

    def command(name, *arguments, policy=default):
        return lambda file: run(name, *arguments, file, "--policy", policy)[1]

    def test(file):
        case.write_text(json.dumps({"policy": str(default), "snapshot": str(file), "expect": {"evictionCount": 0}}))
        return run("test", case)[1]

    def python(file):
        started = time.perf_counter()
        vcpolicy.schedule(vcpolicy.load_snapshot(file), vcpolicy.load_policy(default))
        return time.perf_counter() - started

    def explain_job(policy):
        def seconds(file):
            items = json.loads(file.with_suffix(".json").read_bytes())["items"]
            last = [item["metadata"]["name"] for item in items if item["kind"] == "PodGroup"][-1]
            return command("explain", "--job", f"default/{last}", policy=policy)(file)

        return seconds

    return {
        "`schedule`": ("gangs", command("schedule")),
        "`vcpolicy.schedule()` in Python, with loading": ("gangs", python),
        "`schedule`, with pods of 4 KB": ("fat_pods", command("schedule")),
        "`explain --pod`": ("gangs", command("explain", "--pod", "default/job-000001-0")),
        "`explain --queue`, on `backlog`": ("backlog", command("explain", "--queue", "default", policy=reclaim)),
        "`explain --job`, for the last job of `backlog`": ("backlog", explain_job(default)),
        "The same under reclaim": ("backlog", explain_job(reclaim)),
        "`test`": ("gangs", test),
        "`diff`": ("gangs", lambda file: run("diff", default, packing, "--snapshot", file)[1]),
        "`compare`, two policies": (
            "gangs",
            command("compare", "--policy", packing, "--solver", "greedy", "--workers", 2),
        ),
        "`simulate`, 1,000 jobs": ("gangs", command("simulate", recipe, "--cluster")),
    }


def main(options, folder):
    yardstick, sizes = options.yardstick, options.nodes
    rows, files = timings(yardstick, folder), {}
    for name in {name for name, _ in rows.values()}:
        files[name] = [save(yardstick.items(name, n, options.seed), folder / f"{name}-{n}.json") for n in sizes]
        for file in files[name]:
            file.with_suffix(".yaml").write_text(yaml.dump(json.loads(file.read_bytes()), Dumper=yaml.CSafeDumper))
    for work, (name, seconds) in rows.items():
        from_json, from_yaml = ([seconds(file.with_suffix(end)) for file in files[name]] for end in (".json", ".yaml"))
        figure(work, sizes, each(from_json, " s"), f"From YAML {each(from_yaml, ' s')}")
    alone = (["validate", yardstick.policy("default")], ["plugins"], ["schema"], ["--help"])
    figure(" / ".join(f"`{words[0]}`" for words in alone), 0, each([run(*words)[1] for words in alone], " s"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(yardstick_parser(__doc__).parse_args(), Path(name))
