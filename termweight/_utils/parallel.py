"""Map in threads, and reduce pairwise."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce


def reduce_pairwise[T](
    items: Iterable[T], add: Callable[[T, T], T] = operator.add
) -> T:
    """Add `items` as a balanced tree, with O(log n) partial sums in memory.

    >>> reduce_pairwise("abcde", lambda left, right: f"({left}{right})")
    '(((ab)(cd))e)'
    """
    partial_sums: list[T] = []
    for n_items, item in enumerate(items, 1):
        # Each factor of 2 in the number of items completes one level of the tree.
        while n_items % 2 == 0:
            item = add(partial_sums.pop(), item)
            n_items //= 2
        partial_sums.append(item)
    return reduce(add, partial_sums)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Map `function` over `items` in threads, reading only a few items ahead."""
    if n_threads < 2:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor  # which takes 10 ms to import

    with ThreadPoolExecutor(n_threads) as executor:
        yield from executor.map(function, items, buffersize=2 * n_threads)
