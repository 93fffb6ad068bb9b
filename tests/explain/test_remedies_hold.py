"""Applying the change that `explain` proposes starts the job, and no part of the change can be left out.

The changes are applied as the JSON gives them, to plain manifests, so none of the search's own editing is trusted.
"""

from hypothesis import given, settings

from tests.properties.generate import NOW, random_cluster, random_policy, seeds
from tests.properties.plain import key_of
from tests.properties.running import compiled, plan_for, snapshot_of
from vcpolicy.explain import explain_job, explain_pod, explain_queue
from vcpolicy.explain.text import answer_text


def patched(old, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    kept = {key: value for key, value in old.items() if key not in patch}
    return kept | {key: patched(old.get(key), value) for key, value in patch.items() if value is not None}


def changed(manifests, policy, changes):
    objects = {(each["kind"], key_of(each)): each for each in manifests}
    for change in changes:
        if not change.edits:
            action = change.text.removeprefix("add the action ").removesuffix(" to the policy")
            policy = policy | {"actions": f"{policy['actions']}, {action}"}
        for edit in change.edits:
            namespace, _, name = edit.name.rpartition("/")
            new = {"kind": edit.kind, "metadata": {"name": name, "namespace": namespace}}
            old = objects.pop((edit.kind, edit.name), new if change.text.startswith(("create", "add")) else None)
            if old and edit.patch is not None:
                objects[edit.kind, edit.name] = patched(old, edit.patch)
    return list(objects.values()), policy


def progress(manifests, policy, job, pods):
    plan = plan_for(manifests, policy)
    if not pods:
        return any(each["name"] == job and each["phase"] != "Pending" for each in plan["podGroups"])
    return sum(each["pod"] in pods for each in plan["binds"] + plan["pipelined"])


def check(rng):
    """Returns, for each job that it looked at, whether a remedy was found."""
    evicting = rng.random() < 0.4
    manifests, policy = random_cluster(rng, crowded=evicting), random_policy(rng, evicting=evicting)
    snapshot, found = snapshot_of(manifests), []
    snapshot.taken_at = NOW
    cluster = snapshot.cluster()
    cluster.refresh()
    waiting = [each["name"] for each in plan_for(manifests, policy)["podGroups"] if "reason" in each]
    for job in rng.sample(waiting, min(len(waiting), 2)):
        answer = explain_job(snapshot, compiled(policy), job, "1h")
        assert job in answer_text(answer)
        pods = {pod.key for pod in (*cluster.jobs[job].pending, *cluster.jobs[job].gated)}
        before = progress(manifests, policy, job, pods)
        for remedy in answer.remedies or ():
            assert progress(*changed(manifests, policy, remedy.changes), job, pods) > before, remedy
            for spare in remedy.changes:
                others = [change for change in remedy.changes if change is not spare]
                assert progress(*changed(manifests, policy, others), job, pods) <= before, (remedy, spare)
        if answer.remedies is not None:
            found.append((bool(answer.remedies), answer))
    for pod in rng.sample(sorted(cluster.pods), min(len(cluster.pods), 2)):
        answer = explain_pod(snapshot, compiled(policy), pod, "1ms")
        assert pod in answer_text(answer)
        if answer.state == "starting" and not cluster.pods[pod].nominated:
            assert answer.ranking.place is not None
    queue = rng.choice(sorted(cluster.queues()))
    assert queue in answer_text(explain_queue(snapshot, compiled(policy), queue))
    return found


def test_each_remedy_starts_the_job_and_has_no_needless_part(monkeypatch):
    monkeypatch.setattr("vcpolicy.explain.jobs._PROVER", "greedy")  # proofs are tested apart, and take long
    found = []

    @settings(max_examples=30)
    @given(seeds())
    def holds(rng):
        found.extend(has_one for has_one, _ in check(rng))

    holds()
    assert sum(found) >= 0.75 * len(found) > 15
