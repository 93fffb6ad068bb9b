import json

import pytest

from vcpolicy import InputError, load_policy, load_snapshot, schedule
from vcpolicy.cluster.kinds import VOLCANO
from vcpolicy.cluster.objects import Pod, PodGroup
from vcpolicy.cluster.quantity import GPU
from vcpolicy.offline.compact import NOW, to_manifests


def template(resources=None, metadata=None, **spec):
    return {"metadata": metadata, "spec": {"containers": [{"name": "c", "resources": resources}], **spec}}


def cpus(count, **spec):
    return template({"requests": {"cpu": count}}, **spec)


def workload(version, kind, spec, status=None, **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "j", **metadata}, "spec": spec, "status": status}


def volcano_job(*tasks, metadata=(), status=None, **spec):
    return workload("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks, **spec}, status, **dict(metadata))


def batch_job(status=None, **spec):
    return workload("batch/v1", "Job", {"template": cpus(1, schedulerName="volcano"), **spec}, status)


@pytest.fixture
def load(tmp_path):
    def load(*items):
        (tmp_path / "s.json").write_text(json.dumps(items, indent=1))
        return load_snapshot(tmp_path / "s.json", now=NOW)

    return load


def of(snapshot, kind):
    return [each for each in snapshot.objects if isinstance(each, kind)]


def test_a_volcano_job_gets_the_webhooks_defaults(load):
    tasks = {"name": "ps", "replicas": 1, "template": cpus(2)}, {"replicas": 3, "minAvailable": 2, "template": cpus(4)}
    job = volcano_job(*tasks, priorityClassName="high", metadata={"annotations": {"volcano.sh/preemptable": "true"}})
    snapshot = load(job)
    (group,), pods = of(snapshot, PodGroup), of(snapshot, Pod)
    assert [pod.name for pod in pods] == ["j-ps-0", "j-default1-0", "j-default1-1", "j-default1-2"]
    facts = {(pod.group, pod.scheduler, pod.priority_class, pod.tag("volcano.sh/preemptable")) for pod in pods}
    assert facts == {("default/j", "volcano", "high", "true")}
    assert (group.queue, group.min_member, group.min_per_role) == ("default", 3, {"ps": 1, "default1": 2})
    assert group.quota_usage == {"cpu": 10_000, "requests.cpu": 10_000, "pods": 3, "count/pods": 3}
    assert "PriorityClass high" in snapshot.notices[0]


@pytest.mark.parametrize(("minimum", "cpu"), [(1, 10), (2, 11), (3, 21), (4, 22)])
def test_min_resources_take_the_roles_minimums_then_the_highest_priority(load, minimum, cpu):
    low = {"name": "low", "replicas": 2, "minAvailable": 1, "template": cpus(1)}
    high = {"name": "high", "replicas": 2, "minAvailable": 1, "template": cpus(10, priorityClassName="top")}
    top = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "top"}, "value": 5}
    (group,) = of(load(top, volcano_job(low, high, minAvailable=minimum)), PodGroup)
    assert group.min_resources["cpu"] == cpu * 1000


def test_limits_become_requests_in_pods_but_not_in_a_volcano_jobs_min_resources(load):
    limited = template({"limits": {GPU: 2, "cpu": 1}}, schedulerName="volcano")
    snapshot = load(volcano_job({"replicas": 1, "template": limited}))
    assert of(snapshot, Pod)[0].request.amounts[GPU] == 2000
    assert of(snapshot, PodGroup)[0].quota_usage == {"pods": 1, "count/pods": 1, "limits.cpu": 1000}
    assert of(load(batch_job(template=limited)), PodGroup)[0].min_resources[GPU] == 2000


def test_partitions_become_sub_groups_and_dependent_tasks_wait(load):
    partitions = {"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1}
    first = {"name": "a", "replicas": 4, "partitionPolicy": partitions, "template": cpus(1)}
    second = {"name": "b", "replicas": 1, "dependsOn": {"name": ["a"]}, "template": cpus(1)}
    snapshot = load(volcano_job(first, second))
    assert [pod.labels["volcano.sh/partition-id"] for pod in of(snapshot, Pod)] == ["0", "0", "1", "1"]
    (group,) = of(snapshot, PodGroup)
    assert (group.min_per_role, [each.sub_group_size for each in group.sub_groups]) == ({"a": 2, "b": 1}, [2])


def test_a_job_that_waits_for_admission_keeps_its_pod_group(load):
    group = {"apiVersion": VOLCANO, "kind": "PodGroup", "metadata": {"name": "j-123"}, "spec": {"minMember": 2}}
    snapshot = load(group, volcano_job({"replicas": 2, "template": cpus(1)}, metadata={"uid": "123"}))
    assert [each.key for each in of(snapshot, PodGroup)] == ["default/j-123"]
    assert [pod.group for pod in of(snapshot, Pod)] == ["default/j-123"] * 2


@pytest.mark.parametrize(
    ("job", "pods"),
    [
        (batch_job(), 1),
        (batch_job(parallelism=5), 5),
        (batch_job(parallelism=5, completions=3), 3),
        (batch_job({"succeeded": 8}, parallelism=5, completions=10), 2),
        (batch_job(suspend=True), 0),
        (batch_job({"conditions": [{"type": "Complete", "status": "True"}]}), 0),
        (batch_job(template=cpus(1)), 0),
        (volcano_job({"replicas": 2, "template": cpus(1)}, status={"state": {"phase": "Completed"}}), 0),
        (workload("apps/v1", "Deployment", {"template": cpus(1, schedulerName="volcano")}), 1),
        (workload("apps/v1", "Deployment", {"replicas": 0, "template": cpus(1, schedulerName="volcano")}), 0),
        (workload("apps/v1", "StatefulSet", {"replicas": 3, "template": cpus(1, schedulerName="volcano")}), 3),
        (workload("apps/v1", "DaemonSet", {"template": cpus(1, schedulerName="volcano")}), 0),
        (workload("kubeflow.org/v1", "PyTorchJob", {}), 0),
    ],
)
def test_as_many_pods_as_the_controller_would_create_or_a_notice(load, job, pods):
    snapshot = load(job)
    assert (len(of(snapshot, Pod)), len(snapshot.notices)) == (pods, 0 if pods else 1)


def test_a_deployment_takes_its_minimum_and_queue_from_annotations(load):
    pod = cpus(2, schedulerName="volcano", metadata={"annotations": {"scheduling.volcano.sh/queue-name": "web"}})
    annotations = {"scheduling.volcano.sh/group-min-member": "3"}
    (group,) = of(
        load(workload("apps/v1", "Deployment", {"replicas": 4, "template": pod}, annotations=annotations)), PodGroup
    )
    assert (group.queue, group.min_member, group.min_resources["cpu"]) == ("web", 3, 6000)


@pytest.mark.parametrize(
    ("job", "marks"),
    [
        (batch_job(), {"labels": {"job-name": "j"}}),
        (volcano_job({"replicas": 2, "template": cpus(1)}), {"labels": {"volcano.sh/job-name": "j"}}),
        (
            workload("apps/v1", "Deployment", {"template": cpus(1, schedulerName="volcano")}),
            {"ownerReferences": [{"kind": "ReplicaSet", "name": "j-5d9c", "controller": True}]},
        ),
    ],
)
def test_a_workload_that_has_pods_gets_no_more(load, job, marks):
    assert len(of(load(job, cpus(1) | {"kind": "Pod", "metadata": {"name": "p", **marks}}), Pod)) == 1


def test_a_new_job_joins_the_back_of_the_queue(load):
    cluster = to_manifests(nodes={"n": {"cpu": 1}}, jobs={"waiting": {"age": "1m"}})
    assert [each.pod.name for each in schedule(load(batch_job(), *cluster), load_policy()).binds] == ["waiting-0"]


def test_a_typed_pod_without_our_scheduler_name_gets_a_notice(load):
    (notice,) = load(cpus(1) | {"kind": "Pod", "metadata": {"name": "p"}}).notices
    assert "default/p; set schedulerName: volcano" in notice


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (volcano_job({"replicas": 1, "template": cpus("x")}), "spec.tasks[0].template.spec.containers[0].resources"),
        (volcano_job({"replicas": 1, "template": cpus(1)}, minAvailable=2), "more than the 1 replicas"),
        (volcano_job({"replicas": 1, "template": {"spec": {}}}), '"containers" is missing'),
        (volcano_job(*[{"name": "a", "replicas": 1, "template": cpus(1)}] * 2), "same name"),
        (batch_job(parallelism=2_000_000_000), "limit of 500,000 pods"),
        (batch_job(parallelism=-1), "spec.parallelism"),
    ],
)
def test_a_faulty_workload_is_refused_at_its_field(load, job, words):
    with pytest.raises(InputError) as raised:
        load(job)
    (finding,) = raised.value.findings
    assert words in finding.message
    assert "Job j" in finding.message
    assert finding.line > 2


@pytest.mark.parametrize(("order", "names"), [("Parallel", ["j-5", "j-6"]), (None, [])])
def test_a_stateful_set_forms_a_gang_only_if_its_pods_are_created_together(load, order, names):
    spec = {"replicas": 2, "ordinals": {"start": 5}, "podManagementPolicy": order}
    spec |= {"selector": {"matchLabels": {"a": "b"}}, "template": cpus(1, schedulerName="volcano")}
    gang = workload("apps/v1", "StatefulSet", spec, annotations={"scheduling.volcano.sh/group-min-member": "2"})
    plan = schedule(load(*to_manifests(nodes={"n": {}}), gang), load_policy())
    assert [each.pod.labels["statefulset.kubernetes.io/pod-name"] for each in plan.binds] == names
    assert ["set podManagementPolicy: Parallel" in notice for notice in plan.notices] == [True] * (not names)


def test_a_stateful_set_with_pods_or_without_a_template_gets_none(load):
    pod = workload("v1", "Pod", {"containers": [{}], "nodeName": "n"}, name="j-0")
    pod["metadata"]["ownerReferences"] = [{"kind": "StatefulSet", "name": "j", "controller": True}]
    running = workload("apps/v1", "StatefulSet", {"replicas": 2, "template": cpus(1, schedulerName="volcano")}, uid="u")
    snapshot = load(pod, running, workload("apps/v1", "StatefulSet", {"selector": {}}, name="saved"))
    assert (sorted(each.kind for each in snapshot.objects), snapshot.notices) == (["Pod", *["StatefulSet"] * 2], [])
