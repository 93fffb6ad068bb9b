"""Each property on a few seeded examples. `explore.py` tries many more."""

import pytest
from hypothesis import given, settings

from tests.properties.generate import seeds
from tests.properties.laws import LAWS


@pytest.mark.parametrize("name", LAWS)
def test_law_holds(name):
    make, law = LAWS[name]

    @settings(max_examples=60 if "time" in name or "settle" in name else 150)
    @given(seeds().map(make))
    def check(example):
        assert list(law(*example)) == []

    check()
