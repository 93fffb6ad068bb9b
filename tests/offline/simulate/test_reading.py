"""Workloads, node lists and outages as people save them."""

from statistics import fmean

import pytest
from msgspec.structs import replace
from pytest import approx

from vcpolicy.errors import InputError
from vcpolicy.offline.simulate.reading import read_nodes, read_outages, read_trace
from vcpolicy.offline.simulate.recipe import read_recipe
from vcpolicy.offline.simulate.workload import Needs, Outage, Submission

GPU = "nvidia.com/gpu"
HEAD = "submit,duration,gpu,memory\n"
CLEAN = HEAD + "0,5400,0.5,16Gi\n90,86400,2,1Gi\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "file").write_bytes(text.encode(encoding))
        return str(path)

    return save


def test_every_column(saved):
    head = "name,submit,duration,queue,namespace,pods,gpu,cpu,memory,amd.com/gpu,gpu_model,"
    head += "priority,limit,grace,checkpoint,patience,owner"
    trace = read_trace(saved(f"{head}\ntrain,1m,2h,q,ns,4,8,500m,1G,1,T4|A10,-5,3h,0,10m,1d,ana\n"))
    needs = Needs.of({GPU: 8000, "cpu": 500, "memory": 10**9, "amd.com/gpu": 1000}, ["A10", "T4"])
    assert trace.jobs == [Submission("train", 60, 7200, needs, 4, "q", "ns", -5, 10800, 0, 600, 86400, 2)]
    assert trace.notices[0].endswith("not read: owner")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Submit Time;Duration;GPUs;Memory;\n0;1:30:00;0,5;16 GiB;\n;;;;\n0:01:30;1d;2,0;1gi;\n", "utf-8"),
        ('My jobs,,,\n\n"submit", duration,gpu,memory\n90, 1-00:00:00,2,1024Mi\n0,1h 30m,500m,16Gi', "utf-8"),
        (HEAD + "2026-03-01 09:00,1.5h,.5,16Gi\n2026-03-01T10:01:30+01:00,24h,2,1Gi\n", "utf-8"),
    ],
)
def test_the_same_jobs_however_they_are_saved(saved, text, encoding):
    clean, other = (
        [replace(job, name="", line=0) for job in read_trace(saved(*each)).jobs]
        for each in ((CLEAN,), (text, encoding))
    )
    assert other == clean
    assert (clean[0].duration, clean[0].needs.gpu, clean[1].submit) == (5400, 500, 90)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,soon,1,1Gi", 'duration: "soon" is not a time'),
        ("1,1 30m,1,1Gi", '"1 30m" is not a time'),
        ("1,-5,1,1Gi", "negative"),
        ("1,1e400,1,1Gi", "100 years"),
        ("1,nan,1,1Gi", "not a time"),
        ("1,,1,1Gi", "duration is empty"),
        ('1,"1,500",1,1Gi', "two ways"),
        ("01/02/2026 09:00,5,1,1Gi", "year first"),
        ("2026-01-02,5,1,1Gi", "every job a date"),
        ("1,5,1.5,1Gi", "1.5 GPUs"),
        ("1,5,1,16", "would be bytes"),
        ("1,5,0,5,1Gi", "5 cells"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(saved, row, problem):
    with pytest.raises(InputError) as caught:
        read_trace(saved(f"{CLEAN}\n{row}\n{row}\n"))
    assert [finding.line for finding in caught.value.findings] == [5, 6]
    assert problem in caught.value.findings[0].message


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "empty"),
        (HEAD, "there are no jobs"),
        ("submit,duration,cpu,queue\n1,1,1,lab\n1,1,1,Lab\n", ':3: error: queue: "Lab" is written "lab"'),
        (HEAD + "46082.375,5,1,1Gi\n46083,5,1,1Gi\n", "day numbers"),
        ("a,b\n1,2\n", "no header row"),
        ("submit,gpu\n1,1\n", '"duration" is missing'),
        ("submit,duration\n1,1\n", "what a pod asks for"),
        ("submit,duration,gpu,gpus\n1,1,1,1\n", "two columns"),
        ("submit,duration,gpu,priorty\n1,1,1,1\n", 'did you mean "priority"'),
        ("submit,duration,cpu,memory (GB)\n1,1,1,1\n", "unit in its cells"),
    ],
)
def test_a_bad_header(saved, text, problem):
    with pytest.raises(InputError, match=problem):
        read_trace(saved(text))


def test_repeated_names_stay_separate_jobs(saved):
    jobs = read_trace(saved("name,submit,duration,cpu\na,0,1,1\na,0,1,1\na.3,0,1,1\n")).jobs
    assert len({job.name for job in jobs}) == 3


def test_openb_files(saved):
    head = (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time"
    )
    ran, never = read_trace(
        saved(f"{head}\na,500,2,1,460,T4|G2,LS,Running,5,100,20\nb,1,1,4,1000,,BE,Pending,7,9,\n")
    ).jobs
    assert (ran.submit, ran.duration, never.duration, never.needs.gpu) == (5, 80, 2, 4000)
    assert ran.needs == Needs.of({"cpu": 500, "memory": 2 << 20, GPU: 460}, ["T4", "G2"])
    (node,) = read_nodes(saved("sn,cpu_milli,memory_mib,gpu,model\nn,64000,1024,2,T4\n"))
    assert (node.allocatable[GPU], node.allocatable["memory"], node.labels[f"{GPU}.product"]) == (2000, 1 << 30, "T4")


def test_the_published_trace(shared):
    folder = shared / "data/openb"
    assert sum(node.allocatable[GPU] for node in read_nodes(str(folder / "openb_node_list_gpu_node.csv"))) == 6212_000
    for name, pods in {"default": 8152, "gpuspec33": 8152, "multigpu50": 9061}.items():
        assert len(read_trace(str(folder / f"openb_pod_list_{name}.csv")).jobs) == pods


def test_outages(saved):
    text = "node,leave,join\na,1m,\nb,,2m\na,1970-01-01 00:10,1h\n"
    expected = [Outage("a", 60, float("inf")), Outage("b", 0, 120), Outage("a", 500, 3600)]
    assert read_outages(saved(text), "ab", start=100) == expected
    with pytest.raises(InputError, match=r':2: .*no node "c"\n.*:3: .*a later time'):
        read_outages(saved("node,leave,join\nc,1,2\na,5,4\n"), "ab", None)


def test_a_recipe_gives_the_load_and_shares_that_it_states(saved):
    kinds = "a: {share: 3, gpu: 1, duration: 1h, longest: 2h, overestimate: 2}, b: {pods: 2, gpu: 2, duration: 10m}"
    recipe = read_recipe(saved(f"jobs: 20000\nload: 0.8\nkinds: {{{kinds}}}"))
    jobs = recipe.jobs({GPU: 64_000}, seed=3)
    small = [job for job in jobs if job.name[0] == "a"]
    assert sum(job.duration * job.pods * job.needs.gpu for job in jobs) / jobs[-1].submit == approx(
        0.8 * 64_000, rel=0.03
    )
    assert sum(job.duration for job in small) / jobs[-1].submit == approx(0.6 * 64, rel=0.03)
    assert fmean(job.duration for job in small) == approx(3600, rel=0.03)
    assert all(job.duration <= min(7200, job.limit) and job.limit <= 2 * job.duration + 1 for job in small)


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        ("gpu: 1, durration: 1h", "duration"),
        ("gpu: 1, duration: soon", "not a time"),
        ("duration: 1h", "what a pod asks"),
    ],
)
def test_a_bad_recipe(saved, kind, problem):
    with pytest.raises(InputError, match=f":4:.*{problem}"):
        read_recipe(saved(f"jobs: 5\nload: 1\nkinds:\n  a: {{{kind}}}\n"))


def test_outages_may_have_remarks_unless_a_known_column_is_missing(saved):
    assert read_outages(saved("node,leave,join,why\na,1,2,disk\n"), ["a"], None) == [Outage("a", 1, 2)]
    with pytest.raises(InputError, match='unknown column "back"'):
        read_outages(saved("node,leave,back\na,1,2\n"), ["a"], None)


def test_an_accent_may_be_encoded_either_way(saved):
    jobs = read_trace(saved("submit,duration,cpu,queue\n0,1,1,\u00e9\n0,1,1,e\u0301\n")).jobs
    assert [job.queue for job in jobs] == ["\u00e9"] * 2
