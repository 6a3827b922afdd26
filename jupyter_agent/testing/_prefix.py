"""What depends on the start of a request: thinking signatures and the prompt cache."""

from __future__ import annotations

import hashlib
import json
from itertools import accumulate

from jupyter_agent.testing._script import Json, flatten, unmarked

LOOK_BACK = 20
IMAGE_TOKENS = 1_500


class Prefixes:
    """A digest and a token count for each prefix of a request. Index n covers n blocks."""

    def __init__(self, body: Json) -> None:
        self.blocks = flatten(body)
        self.digests = list(accumulate(self.blocks, _chain, initial=str(body["model"])))
        self.tokens = list(accumulate(map(count_tokens, self.blocks), initial=0))
        self.breakpoints = [n for n, block in enumerate(self.blocks, 1) if "cache_control" in block]

    def signature(self, n: int, thinking: str) -> str:
        """Sign a thinking block. This keeps no state, so a conversation survives a restart."""
        return _chain(self.digests[n], {"thinking": thinking})


class Cache:
    def __init__(self) -> None:
        self._written: set[str] = set()

    def longest(self, prefixes: Prefixes) -> int:
        """Return the tokens of the longest earlier request that this one extends.

        This models a cache that has no breakpoints.
        """
        pairs = zip(prefixes.digests, prefixes.tokens, strict=True)
        read = max((tokens for digest, tokens in pairs if digest in self._written), default=0)
        self._written.add(prefixes.digests[-1])
        return read

    def use(self, prefixes: Prefixes) -> dict[str, int]:
        """Read the longest prefix that a breakpoint can see, and write at each breakpoint."""
        hits = (
            prefixes.tokens[n]
            for breakpoint in prefixes.breakpoints
            for n in range(max(1, breakpoint - LOOK_BACK), breakpoint + 1)
            if prefixes.digests[n] in self._written
        )
        read = max(hits, default=0)
        covered = prefixes.tokens[max(prefixes.breakpoints, default=0)]
        self._written.update(prefixes.digests[n] for n in prefixes.breakpoints)
        return {
            "input_tokens": prefixes.tokens[-1] - covered,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": covered - read,
        }


def count_tokens(block: Json) -> int:
    """Count four characters as a token, which is near enough to test limits."""
    if block.get("type") == "image":
        return IMAGE_TOKENS
    if isinstance(block.get("content"), list):
        return sum(map(count_tokens, block["content"])) + 1
    return len(json.dumps(unmarked(block), ensure_ascii=False)) // 4 + 1


def _chain(digest: str, block: Json) -> str:
    # Keys stay in their order: the model reads a schema or an input as it is written.
    return hashlib.sha256((digest + json.dumps(unmarked(block))).encode()).hexdigest()
