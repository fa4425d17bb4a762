"""A small synthetic collection, painted on the spot, whose four attributes can be learned from the pixels.

The type is the composition, the school the palette, the timeframe how dark the varnish has grown, and the author the
brushstroke. Every name is made up.
"""

import csv
import io
import math
import random
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageEnhance

from morelli.store.files import Store

SIDE = 224
WORKS = 240
Colour = tuple[int, int, int]

TYPES = ("landscape", "portrait", "still-life")
PALETTES: dict[str, list[Colour]] = {
    "Northern": [(150, 190, 225), (45, 95, 150), (225, 235, 240), (30, 60, 85)],
    "Southern": [(240, 200, 120), (190, 75, 40), (250, 235, 200), (110, 45, 30)],
    "Woodland": [(190, 215, 150), (70, 125, 55), (235, 240, 205), (40, 70, 35)],
}
VARNISH = {"1601-1650": 0.5, "1751-1800": 0.75, "1851-1900": 1.05}


@dataclass(frozen=True)
class Hand:
    school: str
    angle: float  # of a stroke, in degrees
    length: int
    width: int


HANDS = {
    "Ada Stipple": Hand("Northern", 0, 3, 4),
    "Bram Upright": Hand("Northern", 90, 22, 2),
    "Cosima Slant": Hand("Southern", 45, 20, 2),
    "Dario Block": Hand("Southern", 0, 12, 11),
    "Elke Level": Hand("Woodland", 0, 26, 2),
    "Fenn Daub": Hand("Woodland", 120, 16, 7),
}


def paint_sample(folder: Store, works: int = WORKS) -> str:
    """Write the images and their catalog, unless they are there, and return the folder's location."""
    catalog = folder / "catalog.csv"
    if catalog.exists():
        return folder.uri
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(["image", "title", "author", "type", "school", "timeframe"])
    for number in range(works):
        chance = random.Random(number)
        author, kind, timeframe = list(HANDS)[number % len(HANDS)], chance.choice(TYPES), chance.choice(list(VARNISH))
        image = io.BytesIO()
        _paint(kind, HANDS[author], VARNISH[timeframe], chance).save(image, "JPEG", quality=90)
        name = f"images/{number:03}.jpg"
        (folder / name).write(image.getvalue())
        rows.writerow([name, f"Synthetic {kind} no. {number}", author, kind, HANDS[author].school, timeframe])
    catalog.write(text.getvalue().encode())
    return folder.uri


def _paint(kind: str, hand: Hand, varnish: float, chance: random.Random) -> Image.Image:
    sketch = _compose(kind, PALETTES[hand.school], chance)
    colours = sketch.tobytes()
    canvas = sketch.copy()
    brush = ImageDraw.Draw(canvas)
    for _ in range(SIDE * SIDE // (hand.length * hand.width)):
        x, y, shade = chance.randrange(SIDE), chance.randrange(SIDE), chance.randint(-24, 24)
        at = 3 * (y * SIDE + x)
        colour = tuple(min(255, max(0, channel + shade)) for channel in colours[at : at + 3])
        angle = math.radians(hand.angle + chance.gauss(0, 6))
        dx, dy = hand.length * math.cos(angle) / 2, hand.length * math.sin(angle) / 2
        brush.line([(x - dx, y - dy), (x + dx, y + dy)], fill=colour, width=hand.width)
    return ImageEnhance.Brightness(canvas).enhance(varnish)


def _compose(kind: str, palette: list[Colour], chance: random.Random) -> Image.Image:
    ground, main, light, dark = palette
    sketch = Image.new("RGB", (SIDE, SIDE), ground)
    pen = ImageDraw.Draw(sketch)
    between = chance.randint
    if kind == "landscape":
        pen.circle((between(25, 200), between(20, 60)), between(10, 22), light)
        for height, colour in ((between(85, 125), main), (between(150, 185), dark)):
            ridge = [(x, height + between(-25, 25)) for x in range(0, SIDE + 1, SIDE // 4)]
            pen.polygon([*ridge, (SIDE, SIDE), (0, SIDE)], colour)
    elif kind == "portrait":
        x, y, size = between(70, 154), between(65, 105), between(28, 44)
        pen.ellipse([x - 2 * size, y + size, x + 2 * size, y + 7 * size], chance.choice([main, dark]))
        pen.ellipse([x - size - 6, y - 1.4 * size, x + size + 6, y + size], dark)
        pen.ellipse([x - size, y - size, x + size, y + 1.3 * size], light)
        for side in (-1, 1):
            pen.circle((x + side * size / 2.4, y), size / 6, dark)
    else:
        table, vase = between(135, 180), between(25, 170)
        pen.rectangle([0, table, SIDE, SIDE], dark)
        pen.rounded_rectangle([vase, table - between(65, 115), vase + between(25, 40), table + 8], 12, main)
        for _ in range(between(3, 6)):
            pen.circle((between(20, 204), table + between(-8, 25)), between(11, 19), chance.choice([light, main]))
    return sketch
