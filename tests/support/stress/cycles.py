"""Finds what reference counting alone does not free."""

import gc
from collections import Counter
from contextlib import contextmanager


@contextmanager
def without_collector(*classes):
    """Gives a function that counts, by class, the instances that were made since and are still there."""

    def instances():
        return [found for found in gc.get_objects() if type(found) in classes]

    gc.collect()
    gc.disable()
    earlier = instances()  # Held, so that no later one gets the same id.
    known = set(map(id, earlier))
    try:
        yield lambda: Counter(type(found).__name__ for found in instances() if id(found) not in known)
    finally:
        gc.enable()
