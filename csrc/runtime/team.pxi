# Threads that share one piece of work inside an OpenMP region.

cdef enum:
    SPINS_BEFORE_YIELD = 2000

cdef double BEARABLE_LOSS = 0.03  # seconds


cdef struct Crowd:
    int threads
    double until, lost

cdef Crowd crowd = Crowd(1, 0, 0)  # the whole process's, so it is touched only under the GIL


cdef struct Team:
    index rank, size
    index number  # among the subteams of a larger team
    int64_t* arrivals  # shared, and only ever counted up
    int64_t awaited
    double stalled  # seconds spent yielding


cdef struct Span:
    index first, stop


cdef inline void synchronise(Team* team) noexcept nogil:
    """A barrier that soon yields: OpenMP's own spins for a whole time slice on a busy machine."""
    cdef index spins = 0
    if team.size == 1:
        return
    team.awaited += team.size
    counter_next(team.arrivals)
    while counter_read(team.arrivals) < team.awaited:
        spins += 1
        if spins < SPINS_BEFORE_YIELD:
            spin_pause()
        else:
            team.stalled -= wall_clock()
            yield_core()
            team.stalled += wall_clock()


cdef inline Team subteam_of(const Team* team, index shards) noexcept nogil:
    """The threads that share this one's shard. It is alone unless threads outnumber shards."""
    cdef index number, first, stop
    if team.size <= shards:
        return Team(0, 1, team.rank, NULL, 0, 0)
    number = ((team.rank + 1) * shards - 1) // team.size
    first, stop = team.size * number // shards, team.size * (number + 1) // shards
    return Team(team.rank - first, stop - first, number, NULL, 0, 0)


cdef inline int threads_that_fit(int wanted) noexcept:
    return min(wanted, crowd.threads) if wanted > 1 and wall_clock() < crowd.until else wanted


cdef inline void note_pace(int threads, double worked, double stalled) noexcept:
    """A leader that keeps waiting longer than it works has threads with no core: use fewer.

    One stall is forgiven, since waking an idle virtual core can take milliseconds. The pause is
    long beside the loss, so that trying all the threads again costs little.
    """
    crowd.lost = max(0.0, crowd.lost + stalled - worked)
    if crowd.lost > BEARABLE_LOSS:
        crowd.threads, crowd.until = threads * 3 // 4, wall_clock() + 10 * BEARABLE_LOSS
        crowd.lost = 0


cdef inline Span part_of(index count, index part, index parts, index granule) noexcept nogil:
    """One of `parts` near-equal pieces of range(count), cut at multiples of `granule`.

    The longer pieces come first, so that threads that take them in turn finish together. The last
    takes what is left of a granule.
    """
    cdef index each, longer, first, stop
    if parts == 1:
        return Span(0, count)
    each, longer = count // granule // parts, count // granule % parts
    first = part * each + min(part, longer)
    stop = first + each + (part < longer)
    return Span(first * granule, count if part == parts - 1 else stop * granule)


cdef inline Span share_of(index count, const Team* team, index granule) noexcept nogil:
    return part_of(count, team.rank, team.size, granule)
