"""Splitting text into the words that memories are searched by, and weighing them."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator

EVERYDAY_WEIGHT = 0.2

# Scripts written without spaces, or whose words take endings: Thai, kana, Han and Hangul.
_UNSPACED = re.compile(
    r"([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+)"
)
_PARTS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")

_FILLER_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing don each for from had has have he hello her here hi his how i if
    in into is it its just let ll m may me might more most much must my no not now of off ok okay
    on once only or other our out over per please re s same she should so some such t than thank
    thanks that the their them then there these they this those to too under up us ve very via was
    we were what when where which while who why will with would yes you your
"""
# So usual in talk about analysis that sharing one says little, however few memories have it.
_EVERYDAY_WORDS = """
    add agent always analyse analysis analyze answer average between calculate cell change chart
    check code column compare compute count create csv data dataset different error every explain
    fail figure file find first fix folder get give go good group help keep know last like line
    list load look make many mean name need never new next node note notebook number one open
    output plot print project put py python question read report result row run save say script
    see set show start step summarise summarize summary table take tell test thing think three time
    today total try two type use value variable want way work write
    一下 一个 为什 什么 代码 使用 全部 分析 列出 可以 告诉 如何 已经 帮我 平均 应该 怎么 所有
    报告 数据 文件 时候 显示 比较 没有 然后 现在 生成 画图 结果 统计 脚本 表格 计算 读取 运行
    进行 问题 需要 项目
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_EVERYDAY = frozenset(_EVERYDAY_WORDS.split())
_PARTICLES = frozenset("的了是在和与或我你他她它们这那请把被吗呢吧就都也很个按")


def indexed(text: str) -> str:
    """A text as the index takes it. Single characters too, since one can be a word in Chinese."""
    characters = "".join(_UNSPACED.findall(unicodedata.normalize("NFKC", text)))
    return " ".join([*_words(text), *characters])


def searched(text: str) -> list[str]:
    """The words of a text that say what it is about, each once."""
    by_stem = {word.removesuffix("s"): word for word in _words(text) if word not in _FILLER}
    return list(by_stem.values())


def weight(word: str, holders: int, total: int) -> float:
    """How much it says that two texts share a word that `holders` of `total` memories have.

    From near 0 for a word that all have, to 1 for a word that only one has.
    """
    # As if there were more memories, so that a word is not common for being in two of three.
    padded = total + 20
    rarity = math.log(padded / max(holders, 1)) / math.log(padded)
    if _UNSPACED.match(word):
        if _PARTICLES.intersection(word):
            return 0.1 * rarity
        if not holders:  # about half of all pairs straddle two words, and mean nothing
            rarity /= 2
    stems = {word, *(word.removesuffix(end) for end in ("s", "es", "d", "ed", "ing", "ning"))}
    if stems & _EVERYDAY or word.isdigit() or (len(word) == 1 and word.isascii()):
        return EVERYDAY_WEIGHT * rarity
    return rarity


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in case, spacing, articles and a sentence's punctuation.

    No looser: `x > 5` and `x < 5`, or "A before B" and "B before A", are different memories.
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    folded = re.sub(
        r"^\s*an?\s|\bthe\b|[.,;:!?]+(?=\s|$)|(?<![ -~])[,;:!?]|[。、`\"“”]", " ", folded
    )
    pieces = re.findall(r"\w+|\S", _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", folded))
    return hashlib.sha256(" ".join(pieces).encode(errors="replace")).hexdigest()[:32]


def _words(text: str) -> Iterator[str]:
    spaced = "".join(
        character if character == "_" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKC", text)
    )
    for word in _UNSPACED.sub(r" \1 ", spaced).split():
        if _UNSPACED.match(word):  # overlapping pairs find words without a dictionary
            yield from (word[start : start + 2] for start in range(max(len(word) - 1, 1)))
            continue
        yield word.lower()
        if len(parts := _PARTS.split(word)) > 1:  # `body_mass_g` is also found by "body mass"
            yield from (part.lower() for part in parts if part)
