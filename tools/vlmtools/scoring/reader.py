"""The careful reader behind every `corrected` figure. It finds what a reply states, and never guesses."""

import re
from collections.abc import Mapping

from vlmtools.core.reply import Reply

ANSWER_CUE = re.compile(
    r"\b(?:answer|(?:correct|best|right)\s+(?:option|choice))\b[*_]*\s*(?:(?:is|would\s+be)\b[*_]*\s*:?|[:：])[*_]*\s*",
    re.IGNORECASE,
)
ENCLOSED = re.compile(r"\\boxed\{(?:\\text\{([^{}]*)\}|([^{}]*))\}|<answer>(.*?)</answer>", re.DOTALL)
DECORATION = " \t*_`\"'“”"

# A letter that opens a statement: "B", "(B) cat", "**B**.", "b.", but not the article in "A cat".
OPENING_LETTER = re.compile(r"(?:option\s+|choice\s+)?[*_(\[]*([A-Za-z])(?:[*_)\]]+|[.:,](?![\w])|\s*$|\s*\n)", re.I)
OPENING_CAPITAL = re.compile(r"([B-HJ-Z])\s|([A-Z])\s+(?:is|because|since|-)\s")
MARKED_LETTER = re.compile(r"\(([A-Z])\)|\*\*([A-Z])\*\*|\b(?:[Oo]ption|[Cc]hoice)\s+([A-Z])\b|\bis\s+([A-Z])\.?\s*$")
ALTERNATIVES = re.compile(r"[*_(\[]*[A-Z][*_)\]]*\s*(?:,|/|or|and)\s*[*_(\[]*[A-Z](?![\w']| [a-z])")

REFUSAL = re.compile(
    r"\b(?:can ?not|can't|unable to|impossible to)\s+(?:be\s+)?(?:tell|say|determined?|answer|help|assist|(?:see|view) "
    r"(?:the|this|any) (?:image|picture|photo))|\bnot sure\b|\b(?:don't|do not) know\b|\bsorry\b",
)
NEGATION = re.compile(r"\b(?:no|not|none|never|cannot)\b|n't\b")
AFFIRMATION = re.compile(r"\bthere(?:'s| is| are)\b|\bi (?:can )?see\b")


def read_statement(reply: Reply) -> str | None:
    """The text that a reply gives as its answer: past any thinking, and past a cue such as "Final answer:"."""
    text = reply.answer
    if enclosed := ENCLOSED.findall(text):
        text = "".join(enclosed[-1]).strip()
    if cues := list(ANSWER_CUE.finditer(text)):
        return tidy(text[cues[-1].end() :].partition("\n")[0]) or None
    return text or None


def tidy(text: str) -> str:
    """Drop emphasis, quotes and a closing full stop."""
    return text.strip().strip(DECORATION).removesuffix(".").strip(DECORATION)


def read_short_answer(reply: Reply) -> str | None:
    return tidy(read_statement(reply) or "") or None


def read_choice(reply: Reply, choices: Mapping[str, str]) -> str | None:
    """The letter of the one option that a reply picks."""
    statement = read_statement(reply)
    if statement is None or ALTERNATIVES.match(statement):
        return None
    named = [letter for letter, text in choices.items() if tidy(text).casefold() == tidy(statement).casefold()]
    opening = OPENING_LETTER.match(statement) or OPENING_CAPITAL.match(statement)
    letter = "".join(filter(None, opening.groups())).upper() if opening else None
    # A lone letter is a label, even where the options' texts are letters too. Longer text is first an option's text.
    if len(named) == 1 and (len(tidy(statement)) > 1 or letter not in choices):
        return named[0]
    if letter in choices:
        return letter
    marked = {"".join(groups) for groups in MARKED_LETTER.findall(statement)} & choices.keys()
    picked = marked or _mentioned(statement, choices)
    return picked.pop() if len(picked) == 1 else None


def read_yes_no(reply: Reply) -> str | None:
    statement = (read_short_answer(reply) or "").lower().replace("’", "'")
    if re.match(r"yes\s*(?:or|and|/)\s*no\b", statement):
        return None
    if opening := re.match(r"(yes|no)\b", statement):
        return opening[1]
    sentence = re.split(r"[.!?\n]", statement)[0]
    if REFUSAL.search(sentence):
        return None
    if NEGATION.search(sentence):
        return "no"
    return "yes" if re.search(r"\byes\b", sentence) or AFFIRMATION.search(sentence) else None


def _mentioned(statement: str, choices: Mapping[str, str]) -> set[str]:
    """Options whose text stands in the statement as whole words, unless it refuses or denies."""
    text = statement.casefold()
    if REFUSAL.search(text):
        return set()
    found = {}
    for letter, option in choices.items():
        words = tidy(option).casefold()
        # One letter of text is too easily an article or a pronoun.
        usable = len(words) > 1 or words.isdigit()
        if usable and re.search(rf"(?<![\w.])(?<!not )(?<!not a )(?<!not the ){re.escape(words)}(?!\w|\.\d)", text):
            found[letter] = words
    # "Red car" is a mention of that option, not of "car" as well.
    return {letter for letter, words in found.items() if not any(words != w and words in w for w in found.values())}
