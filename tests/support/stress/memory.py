import ctypes


class _Heap(ctypes.Structure):
    _NAMES = ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
    _fields_ = [(name, ctypes.c_size_t) for name in _NAMES]


def bytes_in_use():
    """Of the C heap, where all large values are. tracemalloc is unsafe beside native threads."""
    read = ctypes.CDLL(None).mallinfo2
    read.restype = _Heap
    heap = read()
    return heap.uordblks + heap.hblkhd
