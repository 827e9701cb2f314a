# The user's data, as it lies in memory.

cdef struct Items:
    const real* values
    const int64_t* starts  # NULL: item i starts at i * stride
    index stride, width


cdef Items items_of(items):
    cdef cnp.ndarray values, starts
    cdef index stride, width
    if items is None:
        return Items(NULL, NULL, 0, 0)
    values, starts, stride, width, _ = items
    return Items(<real*>data_of(values), <int64_t*>data_of(starts), stride, width)


cdef inline const real* item_at(const Items* items, index item) noexcept nogil:
    return items.values + (items.starts[item] if items.starts else item * items.stride)


cdef inline void prefetch_item(const Items* items, index item) noexcept nogil:
    """A shuffled sample is a cache miss. Past its start the hardware's prefetcher takes over."""
    cdef const char* start = <const char*>item_at(items, item)
    cdef index byte, size = min(1024, items.width * <index>sizeof(real))
    prefetch(start + size - 1)
    for byte in range(0, size - 16, 64):
        prefetch(start + byte)
