import pytest

from vcpolicy.policy import policy_from_bytes
from vcpolicy.policy.changes import policy_changes


def policy(*tiers, actions="allocate", more=""):
    listed = ", ".join(f"{{plugins: [{tier}]}}" for tier in tiers)
    return policy_from_bytes(f"actions: {actions}\ntiers: [{listed}]\n{more}".encode(), "p")


def changes(old, new):
    return [(change.setting, change.old, change.new) for change in policy_changes(old, new)]


def plugin(name, arguments):
    return f"{{name: {name}, arguments: {{{arguments}}}}}"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{name: gang}", "{enableJobReady: yes, name: 'gang', arguments: {}}"),
        ("{name: binpack}", plugin("binpack", "binpack.weight: 1")),
        ("{name: predicates}", plugin("predicates", "predicate.NodePortsEnable: 'true'")),
        (plugin("overcommit", "overcommit-factor: 2"), plugin("overcommit", "overcommit-factor: 2.0")),
        (plugin("sla", "sla-waiting-time: 90m"), plugin("sla", "sla-waiting-time: 1h30m")),
        (plugin("binpack", "binpack.resources: 'a/b,c/d'"), plugin("binpack", "binpack.resources: 'c/d, a/b'")),
    ],
)
def test_another_spelling_is_no_change(old, new):
    assert changes(policy(old), policy(new, "", actions="' allocate '", more="solver: {name: greedy}")) == []


def test_order_and_tier_are_changes():
    gang, drf = "{name: gang}", "{name: drf}"
    assert changes(policy(f"{gang}, {drf}"), policy(gang, drf)) == [("tiers", "[gang, drf]", "[gang] [drf]")]
    assert changes(policy(f"{gang}, {drf}"), policy(f"{drf}, {gang}")) == [("tiers", "[gang, drf]", "[drf, gang]")]


def test_a_setting_is_compared_with_its_default():
    new = policy("{name: binpack, enableNodeOrder: false, arguments: {binpack.cpu: 0, binpack.resources: a/b}}")
    assert changes(policy("{name: binpack}"), new) == [
        ("binpack > enableNodeOrder", True, False),
        ("binpack > binpack.cpu", 1, 0),
        ("binpack > binpack.resources", "", "a/b"),
    ]


def test_what_comes_or_goes_shows_only_what_was_set_on_it():
    more = "configurations: [{name: gangpreempt, arguments: {maxDomains: 2}}]"
    old = policy("{name: gang, enableJobOrder: false}")
    new = policy(plugin("binpack", "binpack.weight: 10"), actions="allocate, gangpreempt", more=more)
    assert changes(old, new) == [
        ("actions", "allocate", "allocate, gangpreempt"),
        ("tiers", "[gang]", "[binpack]"),
        ("gang > enableJobOrder", False, None),
        ("binpack > binpack.weight", None, 10),
        ("gangpreempt > maxDomains", None, 2),
    ]


def test_a_changed_credential_is_a_change_but_is_not_shown():
    old, new = (policy(more=f"metrics: {{address: 'http://me:{x}@es', elasticsearch.password: {x}}}") for x in "ab")
    assert changes(old, new) == [
        ("metrics > address", "http://***@es", "http://***@es"),
        ("metrics > elasticsearch.password", "***", "***"),
    ]


def test_rules_are_matched_by_name():
    small, named = "{name: small, require: 'job.minMember < 9'}", "{name: named, require: 'job.name != \"a b\"'}"

    def admit(*rules, more=""):
        return policy(plugin("rules", f"admit: [{', '.join(rules)}], {more}"))

    old = admit(small, named)
    assert changes(old, admit(small.replace(" < ", "  <  "), named)) == []
    assert changes(old, admit(named, small)) == [("rules > admit", "small, named", "named, small")]
    assert changes(old, admit(small, named.replace("a b", "a  b"))) == [
        ("rules > admit > named > require", 'job.name != "a b"', 'job.name != "a  b"')
    ]
    assert changes(old, admit(named)) == [
        ("rules > admit", "small, named", "named"),
        ("rules > admit > small > when", "true", None),
        ("rules > admit > small > require", "job.minMember < 9", None),
    ]
    assert ("rules > protect", None, "all") in changes(
        old, admit(small, named, more="protect: [{name: all, when: 'true'}]")
    )
