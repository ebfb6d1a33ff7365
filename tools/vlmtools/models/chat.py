"""Turn a prompt with image marks into a chat message."""

from collections.abc import Sequence
from typing import Any

from vlmtools.core.sample import IMAGE_MARK

ZERO_WIDTH_SPACE = "\u200b"


def interleave(prompt: str, images: Sequence[Any], *, newline_after_image: bool = True) -> list[Any]:
    """Texts and images in reading order. Images without a mark go in front, and marks without an image stay text."""
    first, *rest = prompt.split(IMAGE_MARK, len(images)) if images else [prompt]
    texts = [""] * (len(images) - len(rest)) + [first, *rest]
    parts: list[Any] = [texts[0]]
    for image, text in zip(images, texts[1:], strict=True):
        # A mark on a line of its own at the start only says "image first", which each template spells in its own way.
        opens_prompt = parts == [""] and len(images) == 1
        parts += [image, text if newline_after_image and not opens_prompt else text.removeprefix("\n")]
    return [part for part in parts if not (isinstance(part, str) and part == "")]


def defuse(text: str, tokens: Sequence[str]) -> str:
    """Keep a dataset's text from being taken for one of the model's image placeholders."""
    for token in tokens:
        text = text.replace(token, token[0] + ZERO_WIDTH_SPACE + token[1:])
    return text
