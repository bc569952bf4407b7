"""Lines keep to their width, and no word is broken across two."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from _aprof.reports import fitting
from _aprof.reports.fitting import Name, Snippet

WORDS = st.text("abcdefgh_größe字", min_size=1, max_size=30)
PHRASES = st.one_of(
    st.lists(WORDS, min_size=1, max_size=8).map(lambda words: Name(".".join(words))),
    st.lists(WORDS, min_size=1, max_size=8).map(lambda words: Snippet("(".join(words))),
    st.lists(WORDS, min_size=1, max_size=8).map(" ".join),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(PHRASES, min_size=1, max_size=4), st.integers(24, 100))
def test_words_stay_whole_or_show_what_is_missing(phrases, room):
    for line in fitting.wrapped(phrases, room, room):
        assert fitting.width_of(fitting.GAP.join(text for _, text in line).rstrip()) <= room
        for at, text in line:
            whole = re.findall(r"\w+", phrases[at])
            assert set(re.findall(r"\w+", re.sub(r"\w* ?\.\.\. ?\w*", "", text))) <= set(whole)


def test_a_name_keeps_its_package_and_its_end():
    name = Name("django.db.models.query.QuerySet._fetch_all")
    assert fitting.on_one_line([name, "query.py:9"], 46) == [
        "django...query.QuerySet._fetch_all",
        "query.py:9",
    ]
    assert fitting.on_one_line([name, "query.py:9"], 30) is None
    assert list(fitting.wrapped([name], 24, 24)) == [[(0, "django..._fetch_all")]]


@pytest.mark.parametrize(
    ("code", "room", "shown"),
    [
        ("con.sql('select a, b from orders where paid').df()", 30, "con.sql('select a, b ... .df()"),
        (
            "pd.read_csv(path).merge(customers, on='customer_id', how='left')",
            36,
            "pd.read_csv(path) ... .merge(...)",
        ),
        ("first_operand + second_operand + third", 30, "first_operand + ... + third"),
    ],
)
def test_code_keeps_its_last_call(code, room, shown):
    assert fitting.cut(code, room) == shown


def test_code_that_is_cut_twice_has_one_gap():
    code = f'con.execute("select {", ".join("abcdefghijklmnop")} from orders").df()'
    for room in range(24, 50):
        shown = fitting.cut(fitting.cut(code, 50), room)
        assert shown.count("...") == 1 and shown.endswith(".df()")
