# How samples reach a tile, and how its results leave it.

cdef enum:
    BYTES_AHEAD = 4096  # of shuffled samples, asked for early to hide the wait for memory


cdef struct Job:
    Items x, y
    const int64_t* order  # each sample's first item; NULL counts up
    index samples, batch
    const uint32_t* seeds  # one for each batch
    const real* rates  # likewise; NULL leaves the weights alone
    const UpdateRule* rule
    double* losses  # likewise; NULL in prediction
    real* outputs
    real* state
    real* state_gradient
    real* input_gradient


cdef struct Scoring:
    int kind
    bint weighted
    const real* settings
    index rows, unscored_rows, width, target_width  # of one sample's outputs
    double terms


cdef inline vec copy_checking(real* target, const real* source, index count) noexcept nogil:
    """Returns the values' poison."""
    cdef index whole = count & -LANES, i
    cdef vec value, poison = vsplat(0)
    for i from 0 <= i < whole by LANES:
        value = vload(source + i)
        vstore(target + i, value)
        poison = poisoned(poison, value)
    if whole < count:
        value = vload_first(source + whole, count - whole)
        vstore_first(target + whole, value, count - whole)
        poison = poisoned(poison, value)
    return poison


cdef inline vec gather(const Job* job, Tile* tile, index first, real* x, index size) noexcept nogil:
    """A sample is one item, or a run of them. Returns the poison of this thread's."""
    cdef index width = job.x.width, span = 1, i, sample, item, ahead = 0
    cdef vec poison = vsplat(0)
    if width != size:
        span = size // width
    elif job.order:
        ahead = min(48, max(8, BYTES_AHEAD // (width * <index>sizeof(real))))
    cdef Span share = share_of(tile.count * span, tile.team, 1)
    for i in range(share.first, share.stop):
        sample, item = first + i, 0
        if span > 1:
            sample, item = first + i // span, i % span
        item += job.order[sample] if job.order else sample * span
        if ahead and sample + ahead < job.samples:
            prefetch_item(&job.x, job.order[sample + ahead])
            if job.y.values:
                prefetch_item(&job.y, job.order[sample + ahead])
        poison = vadd(poison, copy_checking(x + i * width, item_at(&job.x, item), width))
    return poison


cdef inline void copy_tile(Tile* tile, real* target, const real* source, index size) noexcept nogil:
    """This thread's share of (samples, size). A masked store to a small array can be very slow."""
    cdef Span share = share_of(tile.count * size, tile.team, LANES)
    memcpy(target + share.first, source + share.first, (share.stop - share.first) * sizeof(real))


cdef inline vec poison_of_tile(Tile* tile, const real* values, index size) noexcept nogil:
    cdef Span share = share_of(tile.count * size, tile.team, LANES)
    cdef vec poison = vsplat(0)
    cdef index i
    for i from share.first <= i < share.stop by LANES:
        poison = poisoned(poison, vload_first(values + i, share.stop - i))
    return poison


cdef inline double score_samples(
    int kind, const Scoring* rule, const Job* job, Span samples, index batch,
    const real* y, real* dy,
) noexcept nogil:
    """Their part of the batch's mean loss."""
    cdef index rows = rule.rows, width = rule.width, target_width = rule.target_width, sample, row
    cdef index span = rows * target_width // job.y.width
    cdef const real* targets  # a sample's lie end to end
    cdef double loss = 0, scale = 1 / (rule.terms * batch)
    if rule.unscored_rows:
        clear(dy, (samples.stop - samples.first) * rows * width)
    for sample in range(samples.first, samples.stop):
        targets = item_at(&job.y, job.order[sample] if job.order else sample * span)
        for row in range(rule.unscored_rows, rows):
            loss += row_loss(
                kind, rule.weighted, rule.settings, y + row * width, targets + row * target_width,
                dy + row * width, <int>width, <real>scale,
            )
        y, dy = y + rows * width, dy + rows * width
    return loss * scale
