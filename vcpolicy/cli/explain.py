from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from vcpolicy.cli import common

if TYPE_CHECKING:
    from vcpolicy.cluster.snapshot import Snapshot


@click.command()
@click.argument("snapshots", metavar="[SNAPSHOT]...", nargs=-1)
@common.single_option("--job", metavar="NS/NAME", help="Explain this PodGroup.")
@common.single_option("--pod", metavar="NS/NAME", help="Explain this pod.")
@common.single_option("--queue", metavar="NAME", help="Explain this queue's share.")
@common.policy_option
@common.solver_options
@click.option("--kubeconfig", metavar="FILE", help="Read this cluster, in place of a snapshot or besides one.")
@click.option("--context", metavar="NAME", help="The kubeconfig's context, if not its current one.")
@click.option("--standalone", is_flag=True, help="The cluster's scheduler runs with --standalone.")
@common.snapshot_options
@common.now_option
@common.format_option()
def command(
    snapshots: tuple[str, ...],
    read_snapshot: common.SnapshotReader,
    job: str | None,
    pod: str | None,
    queue: str | None,
    policy_file: str | None,
    solver: str | None,
    time_limit: str | None,
    output_format: str,
    **cluster: Any,
) -> None:
    """Say why a job waits, a pod has its node or a queue its share, and what would change it.

    It runs one cycle on the SNAPSHOTs, or on a cluster, which it only reads. Each change that it proposes has been
    tried on a copy; --time-limit bounds that search [default: 10s].
    """
    if [job, pod, queue].count(None) != 2:
        raise click.UsageError("Give one of --job, --pod and --queue.")
    common.one_standard_input(policy_file, *snapshots)
    live = cluster["kubeconfig"] or cluster["context"]
    if not (snapshots or live):
        raise click.UsageError("Give a SNAPSHOT, or --kubeconfig to read a cluster.")

    from vcpolicy.engine.scheduler import collector_paused
    from vcpolicy.explain import explain_job, explain_pod, explain_queue
    from vcpolicy.explain.model import JobAnswer, PodAnswer, QueueAnswer
    from vcpolicy.explain.text import answer_text

    policy = common.read_policy(policy_file, solver, time_limit)
    if live and policy_file is None:
        click.echo("warning: this assumes Volcano's default policy; give the cluster's with --policy", err=True)
    with collector_paused():
        snapshot = _read_cluster(read_snapshot, snapshots, cluster) if live else read_snapshot(*snapshots)
    for notice in snapshot.notices:
        click.echo(f"warning: {notice}", err=True)
    answer: JobAnswer | PodAnswer | QueueAnswer
    if job is not None:
        answer = explain_job(snapshot, policy, job, time_limit)
    elif pod is not None:
        answer = explain_pod(snapshot, policy, pod, time_limit)
    else:
        answer = explain_queue(snapshot, policy, queue or "")
    if output_format == "json":
        common.echo_json(answer)
    else:
        click.echo(answer_text(answer))


def _read_cluster(read_snapshot: common.SnapshotReader, more: tuple[str, ...], options: dict[str, Any]) -> Snapshot:
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from vcpolicy.live.credentials import Target
    from vcpolicy.live.settings import Scope
    from vcpolicy.live.snapshot import take_snapshot

    target, scope = (
        Target(options["kubeconfig"] or "", options["context"] or ""),
        Scope(standalone=options["standalone"]),
    )
    # Rules and plugins may read any annotation. The copy is private, and gone once it is read.
    data = take_snapshot(target, scope, annotations=["*"], warn=lambda text: click.echo(f"warning: {text}", err=True))
    with TemporaryDirectory() as folder:
        (file := Path(folder, "cluster.json")).write_bytes(data)
        return read_snapshot(str(file), *more)
