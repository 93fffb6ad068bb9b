import click

from vcpolicy.cli import common


@click.command()
@common.snapshot_arguments
@common.policy_option
@common.solver_options
@common.now_option
@common.format_option()
@click.option("--all", "everything", is_flag=True, help="In text, list every job and node.")
def command(
    snapshots: tuple[str, ...],
    read_snapshot: common.SnapshotReader,
    policy_file: str | None,
    solver: str | None,
    time_limit: str | None,
    now: float | None,
    output_format: str,
    everything: bool,
) -> None:
    """Run one cycle on a snapshot, and print the plan.

    Each SNAPSHOT is a JSON or YAML file of Kubernetes manifests, a folder of them, or - for standard input.
    Add a Job, a Deployment or a StatefulSet to see whether it would start. No cluster is touched.
    """
    from vcpolicy.engine.scheduler import collector_paused, schedule
    from vcpolicy.offline.text import plan_text

    common.one_standard_input(policy_file, *snapshots)
    policy = common.read_policy(policy_file, solver, time_limit)
    with collector_paused():
        snapshot = read_snapshot(*snapshots)
        plan = schedule(snapshot, policy, now)
        if output_format == "json":
            common.echo_json(plan.to_json())
        else:
            click.echo(plan_text(plan, snapshot, everything))
