"""The media that a technique string names, and which of them is the main one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from anyascii import anyascii

from morelli.errors import MorelliError

# The sets of the second paper.
TEN = ("oil", "watercolour", "tempera", "pencil", "pastel", "fresco", "ink", "etching", "lithography", "engraving")
FOUR = ("oil", "watercolour", "pencil", "pastel")

# How each medium is written in English, French, German, Dutch, Italian and Spanish, in plain ASCII. Where two fit at
# one place, the longer match wins: an oil pastel is no oil, and a wood engraving, printed in relief, no engraving.
# The number is its claim to be the main medium, the lowest first: a print stays a print under hand colouring, and
# paint covers the drawing below it. Among equals the first named is the main one.
_MEDIA = {
    "etching": (0, r"etch(?:ing|ed)s?|(?:gravure a l.)?eau.forte|radierung\w*|ets(?:en)?|acquaforte|aguafuerte"),
    "lithography": (0, r"(?:chromo|auto|farb|kreide|kleuren)?lith?o(?:gra(?:ph|f)\w*|s)?|steindruck"),
    "engraving": (
        0,
        r"engrav(?:ings?|ed)|gravures?|burin|(?:kupfer|stahl)stich\w*|kopergravure|bulino|buril|grabado|incisione",
    ),
    "woodcut": (
        0,
        r"wood.?(?:cut|block|engraving)s?|(?:gravure|grave) sur bois|holz(?:schnitt|stich)|hout(?:snede|gravure)",
    ),
    "linocut": (0, r"lino.?cuts?|linogravure|linolschnitt"),
    "screenprint": (0, r"screen.?prints?|silk.?screens?|serigra(?:ph|f)\w*|siebdruck|zeefdruk"),
    "mezzotint": (0, r"mezzotint\w*|maniere noire"),
    "monotype": (0, r"mono(?:type|print)s?"),
    "photomechanical print": (0, r"photo.?(?:etching|gravure|engraving|lithograph\w*)s?|collotypes?|heliogravures?"),
    "photograph": (0, r"photo(?:graph\w*|s)?|(?:gelatine? silver|albumen|chromogenic) prints?"),
    "other print": (1, r"(?:intaglio|relief|digital|inkjet|letterpress) prints?"),
    "aquatint": (1, r"aquatint\w*|acquatinta|aguatinta"),
    "drypoint": (1, r"dry.?point|pointe seche|kaltnadel\w*|droge naald"),
    "fresco": (2, r"fres[ck]o(?:e?s|ed)?|fresques?|fresken|affresc(?:o|hi)"),
    "oil": (3, r"oils?|huiles?|oe?l(?:farben?|gemalde|malerei|skizze|studie)?|olieverf|olio|oleo"),
    "tempera": (3, r"(?:oil.)?tempera\w*|eitempera|distemper|detrempe|temple (?=sobre)"),
    "acrylic": (3, r"acr[yi]l(?:ics?|ique|ico|verf|farbe)?|synthetic polymer"),
    "watercolour": (4, r"water.?colou?r(?:s|ed)?|aquarel\w*|wasserfarben?|waterverf|acqu[ae]rell[oi]|acuarelas?"),
    "gouache": (4, r"gouaches?|body.?colou?r|opaque water.?colou?rs?|deckfarben?|guazzo"),
    "pastel": (4, r"(?:oil.)?pastels?(?: a l.huile| gras)?|(?:oe?l)?pastell\w*"),
    "ink": (
        5,
        r"inks?|pen|encres?|plume|tusche|tinte|feder(?:zeichnung)?|tuschzeichnung|inkt"
        r"|inchiostro|penna|tinta|bistre|(?:brown|gr[ae]y|sepia) wash",
    ),
    "pencil": (
        6,
        r"pencils?|graphite?|black.?lead|mine de plomb|crayon(?= sur| et )|bleistift\w*|potlood"
        r"|matita|lapiz|grafit[eo]",
    ),
    "chalk": (6, r"chalks?|sanguine|pierre noire|craie|kreide|rotel|krijt"),
    "charcoal": (6, r"charcoal(?: pencil)?|fusain|kohle|houtskool|carboncino"),
    "crayon": (6, r"(?:lithographic )?crayons?|oil.?(?:stick|crayon)s?"),
}
_OWN_CLAIM = 3
_BACK = re.compile(r"(?:[.;]|\(recto\)[^a-z]*)[^.;]*\b(?:verso|on the reverse)\b.*|[,(]? ?\bverso\b.*")
_NO_MEDIUM = re.compile(
    r"\b(?:signed|inscribed|dated|numbered|annotated|titled)\b"
    r"[^.;,]*?\b(?:in|with) (?:\w+ ){0,2}?(?:pencil|graphite|ink|pen)\b"
    r"|\b(?:after|from|d.apres|nach) (?:\w+ ){0,2}?(?:engrav|etch|lith|photo|fresco|oil|water|pastel)\w*"  # its model
    r"|\b(?:engraved|etched|lithographed) (?:by|frame)\b(?<!^engraved by)(?<!^etched by)|\b(?:oil|water).based\b"
    r"|\bon (?:an? )?(?:\w+ )?(?:water.?colou?r|pastel|oil|etching|charcoal|photo\w*)[ -](?:paper|board|card|canvas)\b"
    r"|\b(?:sur )?papier (?:a |pour )?(?:aquarelle|pastel)\b|\baquarel\w*(?:papier|karton)\b|\bon acrylic\b"
)
_LESSER = re.compile(
    r"\b(?:with|over|heightened|touches|traces|avec|rehauts?|rehaussee?|mit|uber|met|con)\b"
    r"|\bon (?:an? )?(?=lith|etch|photo|engrav)|\bwhite (?=gouache|body)"
)
_OBJECT = re.compile(r"\b(?:glass|silver|brass|bronze|pewter|ivory|gold|steel|iron|metal|marble|stone)\b")
_PRINTED = re.compile(r"paper|papier|print|wove|laid|^(?:\w+ )?(?:engraving|etching)")
_PART_OF = {"watercolour": {"pencil"}, "etching": {"aquatint", "drypoint"}}  # so usual that they make no mixed work


@dataclass(frozen=True)
class Technique:
    media: tuple[str, ...]  # the main one first

    @property
    def main(self) -> str | None:
        return self.media[0] if self.media else None

    @property
    def is_mixed(self) -> bool:
        return bool(set(self.media[1:]) - _PART_OF.get(self.main or "", set()))


@dataclass(frozen=True)
class MediaSet:
    """The media to tell apart, and the user's own words for any of them."""

    names: tuple[str, ...] = TEN
    own_words: tuple[tuple[str, str], ...] = ()  # a medium, and its pattern

    @classmethod
    def of(cls, items: Sequence[str]) -> "MediaSet":
        """From "ten", "four", or names, each perhaps with its words: "encaustic=wax|encaustique"."""
        names: list[str] = []
        own_words = []
        for item in items or ["ten"]:
            name, _, written = (part.strip() for part in item.lower().partition("="))
            if name in ("ten", "10", "four", "4"):
                names += TEN if name in ("ten", "10") else FOUR
                continue
            usual = next((known for known, (_, words) in _MEDIA.items() if re.fullmatch(words, _plain(name))), name)
            names.append(usual)
            if written or usual not in _MEDIA:
                words = filter(None, (re.escape(_plain(word)) for word in [name, *written.split("|")]))
                own_words.append((usual, "|".join(f"{word}s?" for word in words)))
        if len(set(names)) < 2 or not all(map(_plain, names)):
            raise MorelliError("--media is ten, four, or at least two names, such as oil,gouache,encaustic=wax.")
        return cls(tuple(dict.fromkeys(names)), tuple(own_words))

    def read(self, text: str | None) -> Technique:
        """Any medium that is known, whether or not it is of this set: gouache must not pass for the pencil below it."""
        return _read(text or "", self.own_words)


def _plain(text: str) -> str:
    return " ".join(anyascii(text).lower().replace("_", " ").split())


@lru_cache(maxsize=2**16)
def _read(text: str, own_words: tuple[tuple[str, str], ...]) -> Technique:
    text = _NO_MEDIUM.sub(" ", _BACK.sub("", _plain(text[:1000])))
    patterns = [*own_words, *((name, words) for name, (_, words) in _MEDIA.items())]
    found = [(match, name) for name, words in patterns for match in re.finditer(rf"\b(?:{words})\b", text)]
    places: dict[str, int] = {}
    end = 0
    for match, name in sorted(found, key=lambda item: (item[0].start(), -item[0].end())):
        if match.start() >= end:
            places.setdefault(name, match.start())
            end = match.end()
    if _OBJECT.search(text) and not _PRINTED.search(text):  # an engraved cup is no print
        places = {name: place for name, place in places.items() if name not in ("engraving", "etching")}
    lesser = _LESSER.search(text, min(places.values(), default=0))
    claims = {name: _MEDIA[name][0] if name in _MEDIA else _OWN_CLAIM for name in places}
    media = sorted(
        places, key=lambda name: (bool(lesser and places[name] > lesser.start()), claims[name], places[name])
    )
    if media and claims[media[0]] <= 1 and not re.search(r"\b(?:pen|brush|wash)\b", text):
        media = [name for name in media if name != "ink"]  # every print is in ink
    return Technique(tuple(media))
