from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.live import builders
from tests.live.plane import REPO, Plane, install
from tests.live.proxy import Proxy
from tests.live.schedulers import InProcess, Program

VOLCANO = "/apis/scheduling.volcano.sh/v1beta1"
COLLECTIONS = (
    "/api/v1/namespaces/default/pods?gracePeriodSeconds=0",
    f"{VOLCANO}/namespaces/default/podgroups",
    f"{VOLCANO}/queues",
    "/api/v1/nodes",
    "/api/v1/namespaces/default/events",
    "/api/v1/namespaces/default/persistentvolumeclaims",
    "/api/v1/persistentvolumes",
    "/apis/storage.k8s.io/v1/storageclasses",
    "/apis/resource.k8s.io/v1/resourceslices",
    "/apis/resource.k8s.io/v1/deviceclasses",
    "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    "/apis/scheduling.k8s.io/v1/priorityclasses?labelSelector=test",
    "/apis/coordination.k8s.io/v1/namespaces/volcano-system/leases",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup` one worker runs them all, with one control plane. Otherwise each has its own."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("live"))


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with Plane(install(), tmp_path_factory.mktemp("plane")) as plane:
        plane.kubectl("apply", "-k", REPO / "examples/deploy/standalone")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture
def plane(control_plane):
    """A cluster with nothing but an open default queue."""
    for collection in COLLECTIONS:
        control_plane.call("DELETE", collection)
    control_plane.create(builders.queue())
    control_plane.forget_writes()
    return control_plane


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy


@pytest.fixture
def start(plane):
    """Starts the scheduler inside this process, where a test can look into it."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(InProcess(plane, flags, **options))


@pytest.fixture
def spawn(plane, tmp_path):
    """Starts `vcpolicy run` as a process."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Program(plane, tmp_path, flags, **options))
