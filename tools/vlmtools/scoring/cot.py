"""InternVL's step-by-step form of a question."""

import re

COT_MAX_NEW_TOKENS = 4096
COT_PREAMBLE = (
    "Your task is to answer the question below. Give step by step reasoning before you answer, and when you're ready"
    ' to answer, please use the format "Final answer: .."\n\nQuestion:\n\n'
)
FIRST_ANSWER_LINE = re.compile(r"answer:\s*(.*)", re.IGNORECASE)


def final_answer(text: str) -> str:
    """The rest of the line after the first marker, or the whole reply if it has none."""
    line = FIRST_ANSWER_LINE.search(text)
    return (line[1] if line else text).strip()
