import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from vcpolicy.documents import MAX_BYTES, MAX_DEPTH, compose, embedded, read_documents
from vcpolicy.errors import InputError


def one(text):
    (document,) = compose(text.encode(), "f.yaml")
    return document


def refusal(data):
    with pytest.raises(InputError) as caught:
        for document in compose(data if isinstance(data, bytes) else data.encode(), "f.yaml"):
            document.value()
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_positions_do_not_depend_on_how_the_file_was_saved(encoding, newline):
    text = "# é😀\n---\n---\na:\n  é😀: [1, two]\n".replace("\n", newline)
    (document,) = compose(text.encode(encoding), "f.yaml")
    assert document.value() == {"a": {"é😀": [1, "two"]}}
    assert document.at("a", "é😀", 1).position() == (5, 11)


def test_scalars_read_as_json_could_hold_them():
    text = "{t: 2025-01-01T00:00:00Z, clock: 1:30, eq: =, on: yes, 7: 010, f: 1.5, none: ~}"
    expected = {"t": "2025-01-01T00:00:00Z", "clock": "1:30", "eq": "=", "on": True, "7": 8, "f": 1.5, "none": None}
    assert one(text).value() == expected


def test_merges_agree_with_the_library_and_are_no_duplicates():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\n"
    assert one(text).value() == yaml.safe_load(text)
    assert one(text).duplicate_keys() == []


def test_a_duplicate_key_names_both_places():
    (finding,) = one("a:\n- b: 1\n  c: 2\n  'b': 3\n").duplicate_keys()
    assert str(finding) == 'f.yaml:4:3: error: duplicate key "b"; it is also on line 2, so remove one'


words = st.text(alphabet="ab é😀'\"\\\n\t:#-{\x85\xa0\x07", max_size=40)
styles = st.sampled_from([None, "'", '"', "|", ">"])


@given(words, words, st.lists(styles, min_size=1, max_size=3), st.booleans())
def test_an_offset_is_traced_through_any_quoting_and_embedding(before, after, layers, unicode):
    text = f"{before}Z{after}"
    for style in layers:
        text = yaml.dump({"k": text}, default_style=style, width=20, allow_unicode=unicode)
    string = one(text).at("k")
    for _ in layers[1:]:
        string = embedded(string)[0].at("k")
    line, column = string.position(string.text.index("Z"))
    assert text.split("\n")[line - 1][column - 1] == "Z"


@pytest.mark.parametrize(
    ("text", "offset", "position"),
    [
        ("k: &name !!str  abc", 1, (1, 18)),
        ("k: |- # note\r\n  ab\r\n  cd\r\n", 3, (3, 3)),
        ("k: abc", 3, (1, 7)),
        ('k: ""', 0, (1, 4)),
    ],
)
def test_offsets_at_the_edges(text, offset, position):
    assert one(text).at("k").position(offset) == position


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param("[" * 200_000, "error: nested deeper than the limit of 100", id="deep"),
        pytest.param(CHAIN, "nested deeper than the limit of 100", id="deep through aliases"),
        pytest.param(BOMB, "aliases repeat more than the limit", id="bomb"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'*a,' * 200}]", "aliases repeat more", id="long string"),
        pytest.param(b"#" * (MAX_BYTES + 1), "larger than the limit of 8 MiB", id="large"),
        pytest.param("a: " + "9" * 5000, "f.yaml:1:4: error: this is not a valid int", id="long number"),
        ("a: &a [*a]", "f.yaml:1:8: error: the alias *a has no finished anchor"),
        ("a: &a 1\n---\nb: *a", "f.yaml:3:4: error: the alias *a"),
        (b"a: 1\nb: caf\xe9\n", "f.yaml:2: error: this is not UTF-8"),
        ("éé: 1\nb: \x01", "f.yaml:2:4: error: not valid YAML: control characters"),
        ("a:\n\t- b", "indent with spaces, not tabs"),
        ("```yaml\na: 1\n```", "remove this Markdown fence"),
        ("a:\xa0b\nc: d", "line 1 has a no-break space"),
        ("a: {{ .Values.b }}", "render it first"),
        ("a: [1, 2\nb: 3", "from line 1"),
        ("a: !!python/name:os.getcwd ''", "is not supported"),
        ("a: !!bool maybe", "not a valid bool"),
        ("a: .nan", "must be finite"),
        ("<<: 1", "merges mappings only"),
    ],
)
def test_refusals_name_the_cause(data, expected):
    assert expected in refusal(data)


def test_the_strings_of_a_file_share_one_limit_on_aliases():
    first, second = one(json.dumps([f"a: &a {'x' * 10_000}\nb: [{'*a,' * 60}]"] * 2)).items
    assert len(embedded(first)[0].at("b").items) == 60
    with pytest.raises(InputError, match="aliases repeat more"):
        embedded(second)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert one(text).value() == json.loads(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: error: cannot be read: No such file"):
        read_documents(tmp_path / "absent.yaml")
