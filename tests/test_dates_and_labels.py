import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from morelli.collection.dates import parse_years, timeframe
from morelli.collection.labels import MISSING, UNSEEN, Classes, clean_text, is_missing, label_key, usual_spellings


@pytest.mark.parametrize(
    ("date", "years"),
    [
        ("c. 1505", (1505, 1505)),
        ("c.1828", (1828, 1828)),
        ("Circa 1505?", (1505, 1505)),
        ("[1650]", (1650, 1650)),
        ("1630s", (1630, 1639)),
        ("late 1630's", (1636, 1639)),
        ("1886–7", (1886, 1887)),
        ("1662/65", (1662, 1665)),
        ("1798-02", (1798, 1802)),
        ("1899–1904", (1899, 1904)),
        ("1821–ca. 1843", (1821, 1843)),
        ("between 1600 and 1610", (1600, 1610)),
        ("late 17th century", (1668, 1700)),
        ("Early Seventeenth Century", (1601, 1633)),
        ("second half of the 16th century", (1551, 1600)),
        ("last third of the 19th c.", (1868, 1900)),
        ("late 18th–early 19th century", (1768, 1833)),
        ("17th–18th century", (1601, 1800)),
        ("?1829, exhibited 1830", (1829, 1829)),
        ("1948–9, published 1961", (1948, 1949)),
        ("after 1650", (1651, 1660)),
        ("before 1651", (1641, 1650)),
        ("1886-03-12", (1886, 1886)),
        ("1886-03", (1886, 1886)),
        ("12/03/1886", (1886, 1886)),
        ("3rd March 1886", (1886, 1886)),
        ("March 3, 1886", (1886, 1886)),
        ("1,886", (1886, 1886)),
        ("１８８６", (1886, 1886)),
        ("c. 480–470 B.C.", (-480, -470)),
        ("5th century BCE", (-500, -401)),
        ("30 BC–14 AD", (-30, 14)),
        ("A.D. 79", (79, 79)),
        ("dated A.H. 1020/A.D. 1611", (1611, 1611)),
        ("date not known", None),
        ("n.d.", None),
        ("n.d. (acquired 1922)", None),
        ("[185-?]", (1850, 1859)),
        ("Plate 112, 1850", (1850, 1850)),
        ("12/03/86", None),
        ("45000", None),
    ],
)
def test_dates_are_read_as_a_cataloguer_means_them(date, years):
    assert parse_years(date) == years


@pytest.mark.parametrize(
    ("date", "expected"),
    [
        ("1550", "1501-1550"),
        ("1551", "1551-1600"),
        ("1850s", "1851-1900"),
        ("late 17th century", "1651-1700"),
        ("c. 830", "0801-0850"),
        ("480 BC", "500-451 BC"),
        ("17th century", None),
        ("1800s", None),
        ("1775–1825", None),
    ],
)
def test_a_timeframe_is_given_only_where_the_date_settles_it(date, expected):
    assert timeframe(date) == expected


@given(
    st.integers(101, 2050),
    st.integers(0, 9),
    st.sampled_from(["{}", "c. {}", "ca.{}", "about {}", "{}?"]),
    st.sampled_from("-–/"),
)
def test_a_short_range_reads_the_same_abbreviated_or_not(year, length, form, dash):
    for last in (str(year + length), str(year + length)[-2:]):
        assert parse_years(form.format(f"{year}{dash}{last}")) == (year, year + length)
    first, last = map(int, timeframe(form.format(year)).split("-"))
    assert first <= year <= last == first + 49


@given(
    st.lists(st.sampled_from([*"0123456789-/ s.c", "century", "th", "late", "bc", "1886", " or ", "half"])).map("".join)
)
def test_any_text_gives_an_ordered_range_or_none(text):
    years = parse_years(text)
    assert years is None or years[0] <= years[1]
    assert timeframe(text) is None or years


@given(st.text(st.characters(categories=["L", "Nd", "Zs"], max_codepoint=0x17E, exclude_characters="ı"), min_size=1))
def test_case_spacing_and_unicode_form_make_no_new_class(label):
    for spelling in (label.upper(), label.lower(), f"  {label}\u00a0", unicodedata.normalize("NFD", label)):
        assert label_key(spelling) == label_key(label)


def test_a_class_is_shown_in_its_usual_spelling():
    assert set(usual_spellings(["DÜRER", "Dürer", "Dürer", "Durer"]).values()) == {"Dürer", "Durer"}


@pytest.mark.parametrize(
    "cell", ["Unknown artist", "ANONYMOUS", "anon.", "Artist unknown", "[Unknown]", "n/a", "?", "#N/A"]
)
def test_a_cell_that_names_nobody_is_missing(cell):
    assert is_missing(cell, "author")


@pytest.mark.parametrize(
    "cell", ["UNKNOWN MASTER, Italian", "Master of the Unknown", "Nan Goldin", "Workshop of Rubens"]
)
def test_a_cell_that_says_more_is_a_label(cell):
    assert not is_missing(cell, "author")


def test_markup_is_removed_and_other_text_is_not():
    assert clean_text("<p>Caf&eacute; &amp;\n <i>bar</i></p>") == "Café & bar"
    assert clean_text("R&D <untitled> &copy 3 < 4") == "R&D <untitled> &copy 3 < 4"


def test_a_class_needs_more_than_ten_works_and_the_rest_are_unknown():
    classes = Classes.from_training("author", ["A"] * 11 + ["B"] * 12 + ["C"] * 10 + [None], min_works=11)
    assert classes.names == ["A", "B", "none of the 2 known authors"]
    assert classes.encode(["b", "C", "never seen", None]).tolist() == [1, 2, 2, MISSING]


def test_without_rare_labels_there_is_no_unknown_class():
    classes = Classes.from_training("type", ["A", "B"], min_works=1)
    assert classes.names == ["A", "B"]
    assert classes.encode(["C"]).tolist() == [UNSEEN]
