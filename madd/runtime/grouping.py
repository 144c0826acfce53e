"""Putting items together: into lists, into connected components, and into balanced trees."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def several(items: str | Iterable[Any]) -> list[Any]:
    """What a user gave as a list. A lone name is one item, not its letters."""
    return [items] if isinstance(items, str) else list(items)


def grouped(pairs: Iterable[tuple[Item, Key]]) -> dict[Key, list[Item]]:
    """The items under their keys, given each item with its key. Their order is kept."""
    groups: dict[Key, list[Item]] = {}
    for item, key in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def components(items: Iterable[Item], links: Callable[[Item], Iterable[Hashable]]) -> list[list[Item]]:
    """The items in groups, where two that share a link are in one group. Their order is kept."""
    items = list(items)
    leaders = list(range(len(items)))

    def leader(i: int) -> int:
        while leaders[i] != i:
            leaders[i] = leaders[leaders[i]]
            i = leaders[i]
        return i

    owners: dict[Hashable, int] = {}
    for i, item in enumerate(items):
        for link in links(item):
            leaders[leader(i)] = leader(owners.setdefault(link, i))
    return list(grouped((item, leader(i)) for i, item in enumerate(items)).values())


def reachable(starts: Iterable[Item], following: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The starts, and all items that follow from them in any number of steps."""
    stack = list(found := set(starts))
    while stack:
        stack += (new := set(following(stack.pop())) - found)
        found |= new
    return found


def in_pairs(join: Callable[[Item, Item], Item], items: list[Item]) -> Item:
    """One or more items, joined to their neighbours round by round until one is left."""
    while len(items) > 1:
        odd_one = items[-1:] if len(items) % 2 else []
        items = [*map(join, items[::2], items[1::2]), *odd_one]
    return items[0]
