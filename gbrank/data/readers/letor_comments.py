"""Document ids in the comments of LETOR lines: `# docid = X`, or the first word, as in RankLib's `# 7555 rambo`."""

import re

import numpy as np

from gbrank.core.query_ids import Grouping

_COMMENT = re.compile(rb"[^\r\n]*?\bdoc_?id[ \t]*[=:][ \t]*(\S+)|[ \t]*(\S*)", re.IGNORECASE)


def comment_words(text: bytes, starts: np.ndarray) -> np.ndarray:
    """For each comment, the id that it names and else its first word, of which the other is None."""
    matches = filter(None, (_COMMENT.match(text, start) for start in starts.tolist()))
    words = [word.decode(errors="replace") if word else None for match in matches for word in match.groups()]
    return np.array(words, object).reshape(-1, 2)


def document_ids(words: np.ndarray, rows: np.ndarray, grouping: Grouping) -> np.ndarray | None:
    """First words are ids only if every row has one, and no query repeats one. Otherwise they are remarks."""
    (named, first), count = words.T, int(grouping.sizes.sum())
    if any(named):
        ids = np.full(count, None)
        ids[rows] = named
        return ids
    if len(first) == count and all(first) and len(set(zip(grouping.codes().tolist(), first, strict=True))) == count:
        return first
    return None
