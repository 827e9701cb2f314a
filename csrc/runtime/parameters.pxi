# What happens to the weights between tiles: the shards' gradients are summed in a fixed order,
# penalised, clipped and applied, and the new weights are packed, one cached slice at a time.

from libc.math cimport hypot, ldexp, sqrt

cdef enum:
    SLICE_VALUES = 1024


cdef struct Slice:
    index tensor, offset, rows, columns, size
    real l1, l2
    bint trainable
    Copies copies
    real penalty
    double norm  # of the gradient


@cython.final
cdef class Parameters:
    cdef cnp.ndarray values, packed_values, gradient_values, slice_bytes, cleared_spans
    cdef real* weights  # followed by the optimiser's two moments
    cdef real* packed
    cdef real* gradients  # (shards, shard_pitch)
    cdef Slice* slices
    cdef index size, pitch, slice_count, cleared_count, shards, shard_pitch

    def __init__(self, tensors, cnp.ndarray values, Layout layout, index shards):
        self.values, self.weights, self.size = values, <real*>data_of(values), values.shape[1]
        self.pitch = values.strides[0] // sizeof(real)
        self.shards, self.shard_pitch = shards, row_pitch(self.size) + 16
        self.packed_values = aligned_zeros(layout.packing.size)
        self.gradient_values = aligned_zeros(shards * self.shard_pitch if layout.training else 0)
        self.packed = <real*>data_of(self.packed_values)
        self.gradients = <real*>data_of(self.gradient_values)
        edges = [0, self.size]
        for tensor in layout.overwritten:
            edges += [tensor.offset, tensor.offset + tensor.size]
        self.cleared_spans, self.cleared_count = np.sort(np.array(edges, np.intp)), len(edges) // 2
        cuts, granule = [], CHUNK if layout.packing.bfloat16 else <index>LANES
        for tensor in tensors:
            rows, columns = tensor.size // tensor.columns, tensor.columns
            height = -(-max(1, SLICE_VALUES // columns) // granule) * granule
            cuts += [(tensor, row, min(height, rows - row)) for row in range(0, rows, height)]
        self.slice_count = len(cuts)
        self.slice_bytes = np.zeros(len(cuts) * sizeof(Slice), np.uint8)
        self.slices = <Slice*>data_of(self.slice_bytes)
        for i, (tensor, row, rows) in enumerate(cuts):
            describe_slice(self.slices + <index>i, tensor, row, rows, layout.packing)

    cdef void clear_gradient(self, real* gradient, const Team* team, bint whole) noexcept nogil:
        """This thread's share; unless `whole`, without what operations overwrite."""
        cdef Span share = share_of(self.size, team, 16)
        cdef const Span* spans = <Span*>self.cleared_spans.data
        cdef index first, i
        if whole:
            clear(gradient + share.first, share.stop - share.first)
        for i in range(0 if whole else self.cleared_count):
            first = max(share.first, spans[i].first)
            clear(gradient + first, max(0, min(share.stop, spans[i].stop) - first))

    cdef Span share(self, const Team* team) noexcept nogil:
        """This thread's slices, shared out by their sizes."""
        cdef Span values = share_of(self.size, team, 1), mine = Span(0, 0)
        cdef index i
        for i in range(self.slice_count):
            mine.first += self.slices[i].offset < values.first
            mine.stop += self.slices[i].offset < values.stop
        return mine

    cdef void pack(self, const Slice* part) noexcept nogil:
        refresh_copies(
            self.packed, &part.copies, self.weights + part.offset, part.rows, part.columns
        )

    cdef void penalise(self, Slice* part) noexcept nogil:
        cdef const real* weights = self.weights + part.offset
        cdef index size = part.size, whole = size & -LANES, i, lane
        cdef real l1 = part.l1, l2 = part.l2
        cdef real sums[LANES]
        part.penalty = 0
        if l1 == 0 and l2 == 0:
            return
        vstore(sums, vsplat(0))
        for i from 0 <= i < whole by LANES:
            for lane in range(LANES):
                sums[lane] += penalty_value(weights[i + lane], l1, l2)
        for i in range(whole, size):
            sums[i - whole] += penalty_value(weights[i], l1, l2)
        part.penalty = vsum(vload(sums))

    cdef void reduce(self, Slice* part) noexcept nogil:
        """Leaves the slice's whole gradient in the first shard."""
        cdef real* gradient = self.gradients + part.offset
        cdef const real* weights = self.weights + part.offset
        cdef index size = part.size, shard, i
        cdef real l1 = part.l1, l2 = part.l2
        for shard in range(1, self.shards):
            add_to(gradient, gradient + shard * self.shard_pitch, size)
        self.penalise(part)
        if l1 or l2:
            for i in range(size):
                gradient[i] += penalty_gradient(weights[i], l1, l2)

    cdef real clip_factor(self, const Slice* part, const UpdateRule* rule) noexcept nogil:
        cdef double norm = 0, limit = rule.clip_global_norm + rule.clip_norm
        cdef index i
        for i in range(self.slice_count):
            if rule.clip_global_norm or self.slices[i].tensor == part.tensor:
                norm = hypot(norm, self.slices[i].norm)
        return limit / norm if norm > limit else 1

    cdef void update(self, Team* team, Span mine, const UpdateRule* rule, real rate) noexcept nogil:
        cdef bint by_norm = rule.clip_norm or rule.clip_global_norm
        cdef real factor = 1
        cdef Slice* part
        cdef index i
        if by_norm:
            for i in range(mine.first, mine.stop):
                part = self.slices + i
                self.reduce(part)
                if part.trainable:
                    part.norm = norm_of(self.gradients + part.offset, part.size)
            synchronise(team)
        for i in range(mine.first, mine.stop):
            part = self.slices + i
            if not by_norm:
                self.reduce(part)
            elif i == mine.first or part.tensor != (part - 1).tensor:
                factor = self.clip_factor(part, rule)
            if part.trainable:
                apply_rule(
                    rule[0], rate, factor, self.weights + part.offset, self.pitch,
                    self.gradients + part.offset, part.size,
                )
            self.pack(part)

    cdef void check_finite(self, Span mine) noexcept nogil:
        """A value that is not finite stays so: one look after many updates is enough."""
        cdef Slice* part
        cdef index i, row
        for i in range(mine.first, mine.stop):
            part = self.slices + i
            for row in range(0, 3, 2):
                part.penalty += poison_of(
                    self.weights + row * self.pitch + part.offset, part.size
                )

    cdef double penalty(self) noexcept nogil:
        cdef double total = 0
        cdef index i
        for i in range(self.slice_count):
            total += self.slices[i].penalty
        return total


cdef describe_slice(Slice* part, tensor, index row, index rows, Packing packing):
    part.tensor, part.rows, part.columns = tensor.offset, rows, tensor.columns
    part.offset, part.size = tensor.offset + row * part.columns, rows * part.columns
    part.l1, part.l2, part.trainable = tensor.l1, tensor.l2, tensor.trainable
    part.copies = packing.copies_of(tensor, row)


cdef double scaled_norm(const real* values, index count, real scale) noexcept nogil:
    cdef vec total = vsplat(0), value
    cdef index i
    for i from 0 <= i < count by LANES:
        value = vmul(vload_first(values + i, count - i), vsplat(scale))
        total = vfma(value, value, total)
    return sqrt(vsum(total)) / scale


cdef double norm_of(const real* values, index count) noexcept nogil:
    """Squares overflow long before the values do, and those gradients need clipping the most."""
    cdef double norm = scaled_norm(values, count, 1)
    if norm == INFINITY:
        return scaled_norm(values, count, ldexp(1, -80 if sizeof(real) == 4 else -540))
    return norm


cdef real poison_of(const real* values, index count) noexcept nogil:
    """NaN if any value is not finite, else 0."""
    cdef vec poison = vsplat(0), value
    cdef index i
    for i from 0 <= i < count by LANES:
        value = vload_first(values + i, count - i)
        poison = vadd(poison, vsub(value, value))
    return vsum(poison)


cdef void apply_rule(
    UpdateRule rule, real rate, real factor, real* weights, index pitch, const real* gradient,
    index count,
) noexcept nogil:
    """Each form is compiled apart, since a loop with branches is not vectorised."""
    if rule.scales_last:
        apply_form(True, False, rule, rate, factor, weights, pitch, gradient, count)
    elif rule.nesterov:
        apply_form(False, True, rule, rate, factor, weights, pitch, gradient, count)
    else:
        apply_form(False, False, rule, rate, factor, weights, pitch, gradient, count)


cdef inline void apply_form(
    bint scales_last, bint nesterov, UpdateRule rule, real rate, real factor, real* weights,
    index pitch, const real* gradient, index count,
) noexcept nogil:
    cdef real mean, square
    cdef index i
    rule.scales_last, rule.nesterov = scales_last, nesterov
    for i in range(count):
        mean, square = weights[pitch + i], weights[2 * pitch + i]
        weights[i] = updated_weight(rule, rate, weights[i], factor * gradient[i], &mean, &square)
        weights[pitch + i], weights[2 * pitch + i] = mean, square
