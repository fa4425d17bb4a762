import pytest
from hypothesis import given
from hypothesis import strategies as st

from morelli import MorelliError
from morelli.collection.techniques import FOUR, TEN, MediaSet

# From the catalogs of Tate, the Web Gallery of Art, the Met and the Art Institute of Chicago. The main medium is first.
REAL = {
    "Oil paint on canvas": "oil",
    "Oil on canvas, 73 x 92 cm": "oil",
    "OIl on canvas": "oil",
    "Oil n canvas": "oil",
    "Oil on copper, oval": "oil",
    "Oil paint on paper on canvas": "oil",
    "Oil on Beaver Board": "oil",
    "Oil and Ripolin on panel": "oil",
    "Oil and gold on oak panel": "oil",
    "Walnut oil on plaster": "oil",
    "Ceiling painting in oil": "oil",
    "Metal and oil paint on canvas": "oil",
    "Oil and tempera on limewood": "oil tempera",
    "Oil and egg tempera on oak": "oil tempera",
    "Oil and gouache on cardboard": "oil gouache",
    "Tempera and oil on panel": "tempera oil",
    "Oil tempera on wood": "tempera",
    "Egg tempera on gessoed panel with gilding": "tempera",
    "Tempera on panel, gold ground, arched top": "tempera",
    "Gum tempera on wood": "tempera",
    "Distemper": "tempera",
    "Watercolour and tempera on paper": "tempera watercolour",
    "Fresco": "fresco",
    "Frescoes": "fresco",
    "Detached fresco transferred to canvas": "fresco",
    "Fresco with secco applications": "fresco",
    "Fresco with tempera and gold": "fresco tempera",
    "Pastel on grey paper pasted on cardboard": "pastel",
    "3 works on paper, pastel, mounted onto aluminium": "pastel",
    "Ink and pastel on paper": "pastel ink",
    "Chalk and pastel on paper": "pastel chalk",
    "Watercolour on ivory": "watercolour",
    "Watercolor on paper": "watercolour",
    "Graphite and watercolour on paper": "watercolour pencil",
    "Watercolour, coloured graphite and graphite on paper": "watercolour pencil",
    "Ink wash and watercolour on paper": "watercolour ink",
    "Pen and ink, graphite and watercolour on paper": "watercolour ink pencil",
    "Watercolor, gum arabic, and iron gall ink on off-white laid paper": "watercolour ink",
    "Watercolour, ink, chalk and graphite on paper. Verso: graphite on paper": "watercolour ink chalk pencil",
    "Graphite on off-white wove paper": "pencil",
    "9 works on paper, graphite": "pencil",
    "Graphite on paper. Verso: ink and graphite on paper": "pencil",
    "Graphite, white gouache, on blue paper": "pencil gouache",
    "Graphite and gouache on paper": "gouache pencil",
    "Pen and ink on white paper": "ink",
    "Ink on banknote": "ink",
    "Ink on paper. Verso: ink and watercolour on paper": "ink",
    "Six-panel screen; ink, color, and gold on paper": "ink",
    "Graphite and pen and ink on off-white wove paper": "ink pencil",
    "Etching on paper": "etching",
    "Etching and aquatint on paper": "etching aquatint",
    "Drypoint and etching on paper": "etching drypoint",
    "Etching and watercolour on paper": "etching watercolour",
    "Etching and 2 metal paperclips on paper": "etching",
    "Engraving": "engraving",
    "Line engraving on paper": "engraving",
    "Engraving and etching on paper": "engraving etching",
    "Graphite and engraving on paper": "engraving pencil",
    "Lithograph on paper. Verso: lithograph on paper": "lithography",
    "Lithograph, screenprint and line-cut on paper": "lithography screenprint",
    "Wood engraving on paper": "woodcut",
    "Acrylic paint and graphite on canvas": "acrylic pencil",
    "Gelatin silver print": "photograph",
    "Transparency on acrylic and lightbox": "",
    "Blown, cut, and engraved glass": "",
    "Non-lead glass with engraved decoration": "",
    "Paper mounted on canvas": "",
    "Poplar panel, gold ground": "",
    "Mixed technique on wood": "",
    "Aluminium and plastic": "",
    "Copperplate": "",
}
MADE_UP = {
    "Huile sur toile": "oil",
    "Öl auf Leinwand": "oil",
    "Olieverf op paneel": "oil",
    "Óleo sobre lienzo": "oil",
    "Aquarelle sur traits de mine de plomb": "watercolour pencil",
    "Crayon sur papier": "pencil",
    "Gravure à l’eau-forte": "etching",
    "Gravure sur bois": "woodcut",
    "Affresco staccato": "fresco",
    "Pastel à l'huile": "pastel",
    "Oil pastel on paper": "pastel",
    "Pencil on watercolour paper": "pencil",
    "Ink on oil paper": "ink",
    "Graphite with touches of watercolor": "pencil watercolour",
    "Etching printed in black ink on ivory laid paper": "etching",
    "Lithograph, signed in pencil": "lithography",
    "Gouache on a lithograph": "gouache lithography",
    "Signed and numbered lithograph": "lithography",
    "Oil on canvas, in an engraved frame": "oil",
    "Oil on canvas. Engraved by Sharp, 1790": "oil",
    "Watercolour after an engraving by Dürer": "watercolour",
    "Oil on canvas, from a photograph": "oil",
    "Etching and aquatint on ivory wove": "etching aquatint",
    "Engraving on steel": "engraving",
    "Oil-based ink on paper": "ink",
    "Federzeichnung": "ink",
    "Pink foil and soil": "",
}


@pytest.mark.parametrize(("text", "media"), (REAL | MADE_UP).items())
def test_a_technique_reads_as_a_cataloguer_would_read_it(text, media):
    assert MediaSet().read(text).media == tuple(media.split())


def test_an_underdrawing_makes_no_mixed_work():
    texts = ["Graphite and watercolour", "Etching and aquatint", "Ink and watercolour", "Oil and tempera"]
    assert [MediaSet().read(text).is_mixed for text in texts] == [False, False, True, True]


@given(
    st.sampled_from(sorted(REAL)),
    st.sampled_from([str.upper, str.lower, str.title]),
    st.sampled_from(["  ", "\xa0", "\n"]),
)
def test_case_spacing_and_dimensions_change_nothing(text, case, space):
    assert MediaSet().read(case(text).replace(" ", space) + ", 30 x 40 cm") == MediaSet().read(text)


@given(st.text() | st.lists(st.sampled_from(" ".join(REAL).split())).map(" ".join))
def test_any_text_gives_distinct_media(text):
    media = MediaSet().read(text).media
    assert len(set(media)) == len(media)


def test_the_papers_sets_and_ones_own():
    assert (MediaSet.of(["ten"]).names, MediaSet.of(["Four"]).names) == (TEN, FOUR)
    own = MediaSet.of(["Watercolor", "gouache", "encaustic=wax|cire (chaude)"])
    assert own.names == ("watercolour", "gouache", "encaustic")
    assert [own.read(text).main for text in ("Wax and pencil", "Encaustics", "Waxed paper")] == [
        "encaustic",
        "encaustic",
        None,
    ]
    with pytest.raises(MorelliError, match="at least two"):
        MediaSet.of(["oil"])
