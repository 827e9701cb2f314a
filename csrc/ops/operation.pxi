# What every operation is handed, and how it claims memory when a plan is made.

cdef enum:
    MOST_INPUTS = 4


cdef struct Tile:
    index count  # samples
    index first  # the first sample's place in its batch
    index number  # of its workspace; in a batch-wide plan, each tile has its own
    bint opens, closes  # whether it is the first of a shard's tiles in this workspace, and the last
    bint leads  # whether it is the first of its shard
    Team* team
    real* space  # the workspace; operations hold offsets into it
    real* scratch  # this thread's own, which keeps nothing from one call to the next
    real* weights
    real* packed
    real* gradient
    real* state  # (count, state size), read and then overwritten; NULL starts from zeros
    real* state_gradient  # likewise, or NULL
    uint32_t seed
    # Unless NULL, the samples were not gathered: the one operation that reads them borrows them.
    const Items* items
    const int64_t* order  # from this tile's first sample on; NULL counts up from `first_item`
    index first_item


@cython.final
cdef class Layout:
    """What a plan is for, and the memory that its operations have claimed."""

    cdef index samples, workspaces, state_size, depth, scratch_size
    cdef bint training, together, state_gradient, borrows
    cdef list overwritten  # tensors whose gradients need no clearing
    cdef Packing packing
    cdef Arena arena

    cdef index reserve(self, index count):
        return self.arena.reserve(count)

    cdef void need_scratch(self, index count):
        self.scratch_size = max(self.scratch_size, count)


cdef class Operation:
    """Inputs, the output y and their gradients are (samples, values), dense.

    The plan sets their offsets, -1 for one that is absent. x and dx are the first of xs and dxs.
    """

    cdef index x, y, dx, dy
    cdef index xs[MOST_INPUTS]
    cdef index dxs[MOST_INPUTS]

    cdef void forward(self, Tile* tile) noexcept nogil:
        pass

    cdef void backward(self, Tile* tile) noexcept nogil:
        pass

    # Before either pass, a batch-wide operation summarises each tile. When all have been, one
    # thread combines the summaries; `weights` is NULL unless the step updates them.

    cdef void summarise(self, Tile* tile, bint backward) noexcept nogil:
        pass

    cdef void combine(self, bint backward, real* weights) noexcept nogil:
        pass


cdef inline const real* borrowed_sample(const Tile* tile, index sample) noexcept nogil:
    return item_at(tile.items, tile.order[sample] if tile.order else tile.first_item + sample)


cdef inline index offset_of(tensor):
    return -1 if tensor is None else tensor.offset


cdef inline Rows from_row(Rows matrix, index row) noexcept nogil:
    return Rows(matrix.values + row * matrix.pitch, matrix.pitch)


cdef inline Rows from_column(Rows matrix, index column) noexcept nogil:
    return Rows(matrix.values + column, matrix.pitch)
