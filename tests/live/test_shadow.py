import json

from tests.live.builders import gang, group, node
from tests.live.plane import until


def test_a_shadow_writes_nothing_and_reports_each_difference_once(plane, start, capsys):
    plane.create(node("n0"))
    shadow = start("--shadow", "--shadow-grace=1500ms", "--leader-elect", "--format=json").ready()
    plane.create(*gang("agreed", 1))
    plane.bind("agreed-0", "n0")
    plane.create(*gang("neglected", 1, gpus=7), *gang("overfills", 2, gpus=0, nodeSelector={"no": "such"}))
    plane.create(group("unadmitted", 1))
    for name in "overfills-0", "overfills-1":
        plane.bind(name, "n0")
        shadow.run_cycles(2)
    until(lambda: shadow.metric("vcpolicy_shadow_differences_total", would="admit"))
    shadow.run_cycles(3)
    until(shadow.store_equals_a_fresh_list)
    shadow.stop()
    reports = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sorted((each["job"], each["would"]) for each in reports) == [
        ("default/neglected", "start"),
        ("default/overfills", "wait"),
        ("default/unadmitted", "admit"),
    ]
    assert plane.writes() == []
