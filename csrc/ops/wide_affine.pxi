# The training of a dense layer of many inputs, as after a Flatten. Memory sets its pace, so it
# takes the samples and the weights from where they lie, a slab at a time, and writes its gradient
# with no clearing. A thread keeps to one stretch of the inputs, whose weights it also updates.

cdef enum:
    STRETCHES = 16  # however many threads there are, so that the sums keep their bits
    SLAB_PITCH = SLAB_DEPTH + 16


@cython.final
cdef class WideAffine(Operation):
    cdef index inputs, outputs, kernel, bias, partials
    cdef Packed transposed
    cdef bint passes_back, borrows

    def __init__(self, spec, Layout layout, bint passes_back):
        self.inputs, self.outputs = spec.kernel.shape
        self.kernel, self.bias = spec.kernel.offset, offset_of(spec.bias)
        self.passes_back, self.borrows = passes_back, spec.borrows
        self.partials = layout.reserve(STRETCHES * layout.samples * row_pitch(self.outputs))
        layout.need_scratch(SLAB_ROWS * SLAB_PITCH + (SLAB_DEPTH + 1) * whole_vectors(self.outputs))
        layout.borrows |= self.borrows
        layout.overwritten.append(spec.kernel)
        if passes_back:
            self.transposed = layout.packing.transpose(spec.kernel, 0)

    cdef inline const real* row_of_x(self, const Tile* tile, index row) noexcept nogil:
        if self.borrows and tile.items:
            return borrowed_sample(tile, row)
        return tile.space + self.x + row * self.inputs

    cdef Rows slab_of_x(self, Tile* tile, Span rows, Span columns) noexcept nogil:
        cdef index width = columns.stop - columns.first, row, i
        cdef real* target = tile.scratch
        cdef const real* ahead
        for row in range(rows.first, rows.stop):
            # A row's part is too short for the hardware's prefetcher.
            ahead = self.row_of_x(tile, min(row + 2, rows.stop - 1)) + columns.first
            for i from 0 <= i < width by 64 // sizeof(real):
                prefetch(ahead + i)
            copy(target, self.row_of_x(tile, row) + columns.first, width)
            target += SLAB_PITCH
        return Rows(tile.scratch, SLAB_PITCH)

    cdef void forward(self, Tile* tile) noexcept nogil:
        cdef index pitch = row_pitch(self.outputs), size = tile.count * pitch, stretch, row
        cdef real* partials = tile.space + self.partials
        cdef Span share = share_of(STRETCHES, tile.team, 1)
        for stretch in range(share.first, share.stop):
            self.sum_over(
                tile, part_of(self.inputs, stretch, STRETCHES, 16),
                Rows(partials + stretch * size, pitch),
            )
        synchronise(tile.team)
        share = share_of(tile.count, tile.team, 1)
        for stretch in range(1, STRETCHES):
            add_to(
                partials + share.first * pitch, partials + stretch * size + share.first * pitch,
                (share.stop - share.first) * pitch,
            )
        for row in range(share.first, share.stop):
            copy(tile.space + self.y + row * self.outputs, partials + row * pitch, self.outputs)

    cdef void sum_over(self, Tile* tile, Span stretch, Rows sums) noexcept nogil:
        cdef real* packed = tile.scratch + SLAB_ROWS * SLAB_PITCH
        cdef Span columns = Span(0, stretch.first), rows
        cdef Rows weights, start, target
        cdef Product product
        cdef index depth
        while advance(&columns, stretch.stop, SLAB_DEPTH):
            depth, rows = columns.stop - columns.first, Span(0, 0)
            weights = from_row(Rows(tile.weights + self.kernel, self.outputs), columns.first)
            pack_columns(packed, (depth + 1) * LANES, weights, depth, self.outputs)
            while advance(&rows, tile.count, SLAB_ROWS):
                start = target = from_row(sums, rows.first)
                if columns.first == 0 and self.bias >= 0:
                    start = Rows(tile.weights + self.bias, 0)
                elif columns.first == stretch.first:
                    start = Rows(NULL, 0)
                product = weighted(
                    target, start, self.slab_of_x(tile, rows, columns), packed,
                    Packed(0, (depth + 1) * LANES, 0), rows.stop - rows.first, depth, self.outputs,
                )
                multiply(&product)

    cdef void backward(self, Tile* tile) noexcept nogil:
        cdef Rows dy = Rows(tile.space + self.dy, self.outputs)
        cdef Rows gradient = Rows(tile.gradient + self.kernel, self.outputs)
        cdef Span mine = share_of(self.inputs, tile.team, 16), columns = Span(0, mine.first), rows
        cdef Product product
        while advance(&columns, mine.stop, SLAB_DEPTH):
            rows = Span(0, 0)
            while advance(&rows, tile.count, SLAB_ROWS):
                product = crossed(
                    from_row(gradient, columns.first), self.slab_of_x(tile, rows, columns),
                    from_row(dy, rows.first), rows.stop - rows.first, columns.stop - columns.first,
                    self.outputs,
                )
                if tile.leads and rows.first == 0:
                    product.start = NULL
                multiply(&product)
        if self.bias >= 0:
            add_bias_gradient(tile.gradient + self.bias, dy, tile.count, self.outputs, tile.team)
        if self.passes_back:
            product = weighted(
                Rows(tile.space + self.dx, self.inputs), Rows(NULL, 0), dy, tile.packed,
                self.transposed, tile.count, self.outputs, self.inputs,
            )
            product = column_range(product, mine.first, mine.stop)
            multiply(&product)


cdef inline bint advance(Span* piece, index stop, index most) noexcept nogil:
    """Moves on to the next piece, if there is one before `stop`."""
    piece.first = piece.stop
    piece.stop += next_piece(stop - piece.first, most)
    return piece.first < stop
