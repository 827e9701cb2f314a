# Operations over a sliding window. x is (pixels, channels) for each sample, and
# taps (positions, window) names the pixel under each cell of the window; negative is padding.

cdef class Sliding(Operation):
    cdef cnp.ndarray table
    cdef const int32_t* taps
    cdef index pixels, channels, positions, window

    def __init__(self, spec):
        self.table = spec.taps
        self.taps = <int32_t*>data_of(self.table)
        self.positions, self.window = spec.taps.shape
        self.pixels, self.channels = spec.pixels, spec.channels


@cython.final
cdef class Unfold(Sliding):
    """y (positions, window, channels). With state, padding reads the `history` earlier pixels."""

    cdef index history, state_offset, state_size

    def __init__(self, spec, Layout layout, bint _passes_back):
        Sliding.__init__(self, spec)
        self.history, self.state_offset = spec.history, spec.state_offset
        self.state_size = layout.state_size

    cdef inline real* history_end(self, real* state, index sample) noexcept nogil:
        if state == NULL or self.history == 0:
            return NULL
        return state + sample * self.state_size + self.state_offset + self.history * self.channels

    cdef void forward(self, Tile* tile) noexcept nogil:
        cdef index channels = self.channels, cells = self.positions * self.window
        cdef index size = self.pixels * channels, held = self.history * channels
        cdef index fresh = min(size, held), sample, cell, tap
        cdef Span share = share_of(tile.count, tile.team, 1)
        cdef const int32_t* taps = self.taps
        cdef real* x
        cdef real* y
        cdef real* past
        for sample in range(share.first, share.stop):
            x = tile.space + self.x + sample * size
            y = tile.space + self.y + sample * cells * channels
            past = self.history_end(tile.state, sample)
            if channels == 1 and past == NULL:
                for cell in range(cells):
                    y[cell] = x[taps[cell]] if taps[cell] >= 0 else 0
                continue
            for cell in range(cells):
                tap = taps[cell]
                if tap >= 0 or past:
                    copy(y + cell * channels, (x if tap >= 0 else past) + tap * channels, channels)
                else:
                    clear(y + cell * channels, channels)
            if past:
                memmove(past - held, past - held + fresh, (held - fresh) * sizeof(real))
                copy(past - fresh, x + size - fresh, fresh)

    cdef void backward(self, Tile* tile) noexcept nogil:
        cdef index channels = self.channels, cells = self.positions * self.window
        cdef Span share = share_of(tile.count, tile.team, 1)
        cdef index sample, cell, tap
        cdef real* dx
        cdef real* dy
        cdef real* past
        for sample in range(share.first, share.stop):
            dx = tile.space + self.dx + sample * self.pixels * channels
            dy = tile.space + self.dy + sample * cells * channels
            past = self.history_end(tile.state_gradient, sample)
            clear(dx, self.pixels * channels)
            for cell in range(cells):
                tap = self.taps[cell]
                if tap >= 0 or past:
                    add_to(
                        (dx if tap >= 0 else past) + tap * channels, dy + cell * channels, channels
                    )


@cython.final
cdef class Pool(Sliding):
    """y (positions, channels): the largest value or the mean, padding left out."""

    cdef bint average

    def __init__(self, spec, Layout _layout, bint _passes_back):
        Sliding.__init__(self, spec)
        self.average = spec.average

    cdef inline vec inside(self, const int32_t* taps) noexcept nogil:
        cdef index cell, count = 0
        for cell in range(self.window):
            count += taps[cell] >= 0
        return vsplat(<real>count)

    cdef void forward(self, Tile* tile) noexcept nogil:
        cdef index channels = self.channels, window = self.window, sample, position, c, cell
        cdef Span share = share_of(tile.count, tile.team, 1)
        cdef bint average = self.average
        cdef const int32_t* taps
        cdef real* x
        cdef real* y = tile.space + self.y + share.first * self.positions * channels
        cdef vec result, value
        for sample in range(share.first, share.stop):
            x = tile.space + self.x + sample * self.pixels * channels
            for position in range(self.positions):
                taps = self.taps + position * window
                for c from 0 <= c < channels by LANES:
                    result = vsplat(0 if average else -INFINITY)
                    for cell in range(window):
                        if taps[cell] >= 0:
                            value = vload(x + taps[cell] * channels + c)
                            result = vadd(result, value) if average else vmax(result, value)
                    if average:
                        result = vdiv(result, self.inside(taps))
                    vstore_first(y + c, result, channels - c)
                y += channels

    cdef void backward(self, Tile* tile) noexcept nogil:
        cdef index channels = self.channels, window = self.window, size = self.pixels * channels
        cdef Span share = share_of(tile.count, tile.team, 1)
        cdef index sample, position, c, cell, at, out = share.first * self.positions * channels
        cdef bint average = self.average
        cdef const int32_t* taps
        cdef const real* x = tile.space + self.x
        cdef const real* y = tile.space + self.y
        cdef const real* dy = tile.space + self.dy
        cdef real* dx = tile.space + self.dx
        cdef vec owed, paid, top
        for sample in range(share.first, share.stop):
            clear(dx + sample * size, size)
            for position in range(self.positions):
                taps = self.taps + position * window
                for c from 0 <= c < channels by LANES:
                    owed, top = vload(dy + out + c), vload(y + out + c)
                    paid = vdiv(owed, self.inside(taps)) if average else owed
                    for cell in range(window):
                        if taps[cell] < 0:
                            continue
                        at = sample * size + taps[cell] * channels + c
                        if not average:  # the first of equal values takes the whole slope
                            paid = vif_greater(top, vload(x + at), vsplat(0), owed)
                            owed = vsub(owed, paid)
                        vstore_first(
                            dx + at, vadd(vload_first(dx + at, channels - c), paid), channels - c
                        )
                out += channels
