"""The user, item and shop ids of synthetic data, and their hidden effects."""

import numpy as np

from gbrank.core.targets import query_of_rows

ID_COLUMNS = ["user", "item", "shop"]
MAX_ITEMS = 2**24  # Codes are exact in float32 up to here.
_ITEMS_PER_USER, _ITEMS_PER_SHOP = 2, 50
_NEW_SHARE = 0.2
_ZIPF_OFFSET = 10  # It flattens the head, so that no single id takes a tenth of the rows.


def draw_ids(
    rng: np.random.Generator, items: int, sizes: np.ndarray, feature: np.ndarray
) -> tuple[np.ndarray, dict[str, list[str]], np.ndarray]:
    """Each row's codes, each column's categories, and the ids' effect on each row. Queries lie in time order."""
    world = np.random.default_rng([items, 0x1D5])  # The same for every seed.
    users, shops = items // _ITEMS_PER_USER, -(-items // _ITEMS_PER_SHOP)
    shop_of = _draw(world, _cumulative_popularity(world, shops), np.full(items, shops))
    quality, service = world.normal(0, 0.6, items), world.normal(0, 0.4, shops)
    generosity, taste = world.normal(0, 0.4, (2, users))
    number = world.permutation(items)  # So that an item's name does not tell its age.
    queries = query_of_rows(sizes)
    user = _draw(rng, _cumulative_popularity(world, users), np.full(len(sizes), users))[queries]
    on_sale = np.linspace((1 - _NEW_SHARE) * items, items, len(sizes)).astype(np.int64)
    item = _distinct_items(rng, _cumulative_popularity(world, items), on_sale, queries)
    shop = shop_of[item]
    effects = quality[item] + service[shop] + generosity[user] + taste[user] * feature
    categories = {name: _names(name, count) for name, count in zip(ID_COLUMNS, (users, items, shops), strict=True)}
    return np.stack([user, number[item], shop], axis=1, dtype=np.float32), categories, effects


def _names(prefix: str, count: int) -> list[str]:
    width = len(str(count))
    return [f"{prefix}{code:0{width}}" for code in range(count)]


def _cumulative_popularity(world: np.random.Generator, count: int) -> np.ndarray:
    return np.cumsum(1 / (world.permutation(count) + _ZIPF_OFFSET))


def _draw(rng: np.random.Generator, cumulative: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """An id below each limit, by popularity."""
    return np.searchsorted(cumulative, rng.random(len(limits)) * cumulative[limits - 1])


def _distinct_items(
    rng: np.random.Generator, cumulative: np.ndarray, on_sale: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """An item for each row. Where a query repeats one, any other item on sale takes its place."""
    item, rows = _draw(rng, cumulative, on_sale[queries]), np.arange(len(queries))
    while len(rows):
        keys = queries[rows] * len(cumulative) + item[rows]
        repeats = np.delete(rows, np.unique(keys, return_index=True)[1])
        item[repeats] = rng.integers(0, on_sale[queries[repeats]])
        rows = rows[np.isin(queries[rows], queries[repeats])]
    return item
