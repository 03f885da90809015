"""Charts as SVG, which needs no script and prints sharply. The page's styles colour them."""

import unicodedata
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
from markupsafe import Markup

WIDTH, BAR, LABEL_WIDTH, COUNT_WIDTH = 460, 24, 26, 90
# Told apart by people with any common colour blindness.
COLOURS, GREY = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"), "#c3c8d0"


def bars(counts: Mapping[str, float], width: int = WIDTH) -> Markup:
    """A bar for each name, the first on top, with its count at its end."""
    # The library leaves room by the number of characters, and Chinese ones are twice as wide.
    labels = [" " * (_width(name) - len(name)) + name for name in map(_short, counts)]
    chart, largest = leather.Chart(), max([*counts.values(), 1])
    chart.add_x_scale(0, largest * (1 + COUNT_WIDTH / width))
    chart.add_x_axis([0], lambda *_: "")
    chart.add_y_axis(tick_formatter=lambda at, *_: labels[int(at)])
    chart.add_bars([(count, str(at)) for at, count in enumerate(counts.values())])
    # Its margins and its axis are cut off.
    box = f"0 {width // 20} {width} {BAR * len(counts) + 2}"
    picture = Element("svg", {"viewBox": box, "class": "chart", "role": "img"})
    SubElement(picture, "title").text = "; ".join(f"{name} {n:,.0f}" for name, n in counts.items())
    picture.append(chart.to_svg_group(width, BAR * len(counts) + 22 + width // 10))
    (series,) = picture.findall(".//g[@class='series bars']")
    drawn = sorted(series, key=lambda bar: float(bar.attrib["y"]))
    for bar, count in zip(drawn, counts.values(), strict=True):
        end, top, height = (float(bar.attrib[name]) for name in ("width", "y", "height"))
        place = {"x": f"{end + 6:.1f}", "y": f"{top + height / 2:.1f}", "dy": "0.35em"}
        SubElement(series, "text", place).text = f"{count:,.0f}"
    return Markup(tostring(picture, "unicode"))


def dots(points: Sequence[Sequence[float]], width: int = 920) -> Markup:
    """Each is x, y and the number of its group. The first groups get colours and their numbers."""
    chart, height = leather.Chart(), width // 2
    colours = dict(enumerate(COLOURS, 1))
    chart.add_dots(
        [tuple(own) for own in points],
        fill_color=lambda own: colours.get(own.row[2], GREY),
        radius=3,
    )
    for add_axis in (chart.add_x_axis, chart.add_y_axis):
        add_axis([0], lambda *_: "")
    picture = Element("svg", {"viewBox": f"0 0 {width} {height}", "class": "chart", "role": "img"})
    picture.append(chart.to_svg_group(width, height))
    for at, (number, colour) in enumerate(colours.items()):
        if any(own[2] == number for own in points):
            place = {"x": str(20 + 100 * at), "y": "16", "style": f"fill: {colour}"}
            SubElement(picture, "text", place).text = f"● Cluster {number}"
    return Markup(tostring(picture, "unicode"))


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _short(name: str) -> str:
    while _width(name) > LABEL_WIDTH:
        name = name[: min(len(name) - 2, LABEL_WIDTH)] + "…"
    return name
