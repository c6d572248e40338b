"""Takes out of a vector what its model gives to any text in that language, so that what is left is the subject."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.text.comparison import is_japanese

# Model-written, and about nothing in common. Each pair says the same, so the two means differ by language alone.
_PAIRS = (
    ("The river got its name from an old village.", "その川の名前は古い村に由来します。"),
    ("Please water the plants on the balcony.", "ベランダの植物に水をやってください。"),
    ("The choir rehearses in the library.", "合唱団は図書館で練習します。"),
    ("Why does bread rise in a warm kitchen?", "暖かい台所でパンが膨らむのはなぜですか。"),
    ("I need to paint the fence before winter.", "冬の前に柵を塗る必要があります。"),
    ("A lighthouse keeper wrote this story.", "この物語は灯台守が書きました。"),
    ("My neighbour collects stamps and fossils.", "隣の人は切手と化石を集めています。"),
    ("Can you explain how volcanoes form?", "火山のでき方を説明できますか。"),
    ("The puppy has learned a new trick.", "子犬が新しい芸を覚えました。"),
    ("Is chess harder than the violin?", "チェスはバイオリンより難しいですか。"),
    ("The committee meets twice a year.", "委員会は年に二回開かれます。"),
    ("Press the green button to start the loom.", "緑のボタンを押すと織機が動きます。"),
    ("Copper costs more than it did in spring.", "銅は春より高くなっています。"),
    ("How do I fold a paper crane?", "折り鶴はどうやって折りますか。"),
    ("Swimmers must wear a cap.", "泳ぐ人は帽子をかぶらなければなりません。"),
    ("The telescope stores each image for a week.", "望遠鏡は各画像を一週間保存します。"),
)


def without_background(texts: Sequence[str], vectors: np.ndarray, embedder: Embedder) -> np.ndarray:
    return vectors - _backgrounds(embedder)[[int(is_japanese(text[:500])) for text in texts]]


@lru_cache(maxsize=4)
def _backgrounds(embedder: Embedder) -> np.ndarray:
    return np.array([embedder.embed_passages(texts).mean(axis=0) for texts in zip(*_PAIRS, strict=True)])
