"""Finding base64 images in a text, however they are wrapped, by the first bytes of their files."""

import re

from goldgate.llm.messages import Block, text_block

_MOST_IMAGES = 20  # in one request; past that, the Anthropic API takes only small ones
_MEDIA_TYPES = {
    "iVBO": "image/png",
    "/9j/": "image/jpeg",
    "R0lG": "image/gif",
    "UklG": "image/webp",
}
_BREAK = r"(?:\r?\n|(?:\\+r)?\\+n)"  # encoders may wrap lines, and JSON then escapes the breaks
_IMAGE = re.compile(
    r"(?=iVBORw0KGgo|/9j/|R0lGOD[dl]h|UklGR[\w+/]{6}XRUJQ)(?<![A-Za-z0-9+/])(?=[\w+/]{40})"
    rf"(?:[A-Za-z0-9+/]{{76}}{_BREAK}|[A-Za-z0-9+/]{{64}}{_BREAK})*+[A-Za-z0-9+/]*+={{0,2}}",
    re.ASCII,
)
_STARTS = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR")


def has_image(text: str) -> bool:
    # The plain search first, since it is a hundred times as fast.
    return any(start in text for start in _STARTS) and bool(_IMAGE.search(text))


def split_off(text: str) -> tuple[str, list[str]]:
    """Return the text without its images, and each image as it was written."""
    return _IMAGE.sub("", text), _IMAGE.findall(text)


def lifted(text: str) -> tuple[list[Block], str]:
    """Return a block for each image, and the text with marks such as "[image 1]" in their place."""
    numbers: dict[str, int] = {}

    def mark(found: re.Match[str]) -> str:
        data = re.sub(_BREAK, "", found[0]).rstrip("=")
        number = numbers.setdefault(data + "=" * (-len(data) % 4), len(numbers) + 1)
        return f"[image {number}]" if number <= _MOST_IMAGES else "[an image that is not shown]"

    marked = _IMAGE.sub(mark, text) if has_image(text) else text
    blocks = []
    for data, number in list(numbers.items())[:_MOST_IMAGES]:
        source = {"type": "base64", "media_type": _MEDIA_TYPES[data[:4]], "data": data}
        label = f"[image {number}], which is evidence like the text around its mark:"
        blocks += [text_block(label), {"type": "image", "source": source}]
    return blocks, marked
