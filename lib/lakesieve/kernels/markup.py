"""The text that a browser would show for some HTML."""

import re

from selectolax.lexbor import LexborHTMLParser

UNSEEN = ["head", "script", "style", "template", "noscript", "svg"]
# Non-characters stand for white space that must survive the collapsing of the rest.
SPACE, TAB, LINE, PARAGRAPH = "\ufdd0\ufdd1\ufdd2\ufdd3"
BREAKS = {
    "p, pre, blockquote, table, ul, ol, hr, h1, h2, h3, h4, h5, h6": PARAGRAPH,
    "div, li, tr, br, dt, dd, section, article, header, footer, nav": LINE,
    "td, th": TAB,
}
WIDEST_FIRST = {PARAGRAPH: "\n\n", LINE: "\n", TAB: "\t"}
GAP = re.compile(f"[ \t\r\n\f{TAB}{LINE}{PARAGRAPH}]+")
PROTECTED = str.maketrans(" \t\n", f"{SPACE}\ufdd4\ufdd5")
RESTORED = {value: key for key, value in PROTECTED.items()}


def text_of(markup: str) -> str:
    tree = LexborHTMLParser(markup)
    tree.strip_tags(UNSEEN)
    for node in tree.css("pre"):
        for piece in list(node.traverse(include_text=True)):
            if piece.is_text_node:
                piece.replace_with((piece.text_content or "").translate(PROTECTED))
    for node in tree.css("sup"):
        node.insert_before("^")
    for selector, mark in BREAKS.items():
        for node in tree.css(selector):
            node.insert_before(mark)
            node.insert_after(mark)
    text = GAP.sub(_widest, tree.body.text() if tree.body else "")
    return text.strip().translate(RESTORED)


def _widest(gap: re.Match[str]) -> str:
    return next((space for mark, space in WIDEST_FIRST.items() if mark in gap[0]), " ")
