"""Prompt pieces that many benchmarks share, word for word as InternVL has them."""

from vlmtools.core.sample import IMAGE_MARK

SHORT = "Answer the question using a single word or phrase."
LETTER = "Answer with the option's letter from the given choices directly."


def numbered_images(count: int) -> str:
    return "".join(f"Image-{number}: {IMAGE_MARK}\n" for number in range(1, count + 1))
