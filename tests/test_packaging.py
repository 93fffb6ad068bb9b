import json
import shutil

from tests.wheels import build_wheel, install


def test_a_built_wheel_works_outside_the_checkout(repo, tmp_path):
    installed = install(tmp_path / "env", build_wheel(repo, tmp_path / "dist"))
    where = installed.run("python", "-c", "import vcpolicy as a, vcpolicy_solvers as b; print(a.__file__, b.__file__)")
    assert [path.startswith(str(tmp_path)) for path in where.stdout.split()] == [True, True], where.stderr

    demo = shutil.copy(repo / "examples/clusters/demo.yaml", tmp_path)
    scheduled = installed.run("vcpolicy", "schedule", demo, "--format", "json")
    assert scheduled.returncode == 0, scheduled.stderr
    assert len(json.loads(scheduled.stdout)["binds"]) == 9

    (tmp_path / "case.yaml").write_text("nodes: {n: {}}\njobs: {a: {}}\nexpect: {started: [a]}")
    assert installed.run("vcpolicy", "test", tmp_path / "case.yaml").stdout == "1 passed, 0 failed\n"
    assert "snapshot" in installed.run("vcpolicy", "--help").stdout
