"""Tell content words from function words, in English and Chinese, without a POS tagger."""

_ENGLISH = """
    a about above across after against all along also although am among an and another any anybody anyone anything are
    around as at be because been before behind being below beside between beyond both but by ca can cannot could despite
    did do does doing down during each either every everybody everyone everything except few for from had has have
    having he her here hers herself him himself his how i if in inside into is it its itself just least less many may me
    might mine more most much must my myself near neither no nobody none nor not nothing of off on only onto or other
    ought our ours ourselves out outside over own per same shall she should since so some somebody someone something
    such than that the their theirs them themselves then there these they this those though through throughout till to
    too toward towards under unless until up upon us very via was we were what whatever when where whereas whether which
    while who whoever whom whose why will with within without wo would yet you your yours yourself yourselves
    aren couldn d didn doesn don hasn haven isn ll m re s shouldn t ve wasn weren won wouldn
"""
_CHINESE = """
    的 地 得 之 了 着 著 过 過 吗 嗎 呢 吧 啊 呀 所 等 们 們 是 在 于 於 从 從 向 对 對 把 被 给 給 为
    為 以 由 将 將 和 与 與 及 或 而 但 并 並 且 则 則 因 也 都 就 又 还 還 很 不 没 沒 我 你 您 他 她
    它 这 這 那 此 其 该 該 每 各 些 个 個 一 我们 我們 你们 你們 他们 他們 她们 它们 自己 这些 這些 那些 这个
    那个 以及 或者 而且 但是 因为 因為 所以 因此 如果 虽然 雖然 由于 由於 对于 對於 关于 關於 为了 為了 可以 没有
    沒有 什么 什麼
"""
_FUNCTION_WORDS = frozenset((_ENGLISH + _CHINESE).split())


def is_content_word(word: str) -> bool:
    """In another language, every word of letters alone is one."""
    return word.isalpha() and word.lower() not in _FUNCTION_WORDS
