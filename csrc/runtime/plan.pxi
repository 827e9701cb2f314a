# A program made ready for one shape of work: its memory, and the parallel region that runs it.
# Most programs are one stage, which a tile goes through whole, in a workspace that the next tile
# takes over. Where there are more, every tile keeps a workspace of its own between them.

cdef enum:
    # Counters that threads share, a cache line apart.
    COUNTER_PITCH = 16
    NOT_FINITE = 0
    CLAIMS = 1
    ARRIVALS = 2  # of the whole team; each subteam's follow


cdef struct Worker:
    Team team, subteam
    vec poison  # of the inputs and outputs that this thread has seen
    uint64_t caller_mode  # of floating point
    index step
    Span batch, stage  # of samples and of calls


cdef inline void note_poison(Worker* worker, vec poison) noexcept nogil:
    worker.poison = vadd(worker.poison, poison)


@cython.final
cdef class Plan:
    """Runs one program. One call at a time: the workspace belongs to the plan."""

    cdef list call_list  # keeps the operations alive
    cdef cnp.ndarray call_bytes, settings, shard_losses, revision, counter_values
    cdef Call* calls
    cdef Parameters parameters
    cdef Arena workspaces, scratches
    cdef real* space
    cdef real* scratch
    cdef Scoring scoring
    cdef index call_count, tile, granule, shards, threads, shard_tiles
    cdef index input_size, output_size, state_size, x, y, dx, dy
    cdef bint training, staged, borrows, failed
    cdef double leader_worked
    cdef int64_t packed_revision
    # A custom loss: the function of this call, what it raised, and the batch's y or dy.
    cdef object batch_loss, error
    cdef cnp.ndarray exchange

    def __init__(self, request, buffers, schedule, index batch, values, revision, int bfloat16):
        """`values` holds the weights and two moments; `revision` counts their changes."""
        cdef Layout layout = Layout()
        program = request.program
        self.tile, self.granule, self.shards, self.threads, layout.together = schedule
        self.training, self.staged = request.backward, request.batch_wide
        self.revision, self.packed_revision = revision, -1
        self.input_size, self.output_size = program.input_size, program.output_size
        self.state_size = layout.state_size = program.state_size
        cdef index longest = ((batch - 1) // (self.shards * self.granule) + 1) * self.granule
        self.shard_tiles = (longest - 1) // self.tile + 1
        subteams = min(self.threads, self.shards)
        layout.workspaces = self.shards * self.shard_tiles if self.staged else subteams
        layout.samples, layout.training = self.tile, self.training
        layout.state_gradient, layout.packing = request.state_gradient, Packing(bfloat16)
        layout.arena = self.workspaces = Arena()
        layout.overwritten = []
        layout.need_scratch(ROUNDING_SCRATCH if bfloat16 else 0)
        if request.objective is not None:
            layout.depth = request.objective.depth
            self.describe_loss(request.objective, program, values.dtype)
        if request.backward and request.custom_loss:
            self.exchange = np.zeros((batch, *program.output_shape), values.dtype)
        self.link(request, buffers, layout)
        self.borrows = layout.borrows
        self.parameters = Parameters(program.tensors, values, layout, self.shards)
        self.space = self.workspaces.allocate(layout.workspaces)
        self.scratches = Arena()
        self.scratches.reserve(layout.scratch_size)
        self.scratch = self.scratches.allocate(self.threads)
        self.counter_values = np.zeros((ARRIVALS + 1 + subteams, COUNTER_PITCH), np.int64)
        self.shard_losses = np.zeros(self.shards)

    cdef describe_loss(self, objective, program, dtype):
        self.settings = np.array(objective.settings(program), dtype)
        self.scoring = Scoring(
            kind=objective.kind, weighted=objective.weighted, terms=objective.terms(program),
            settings=<real*>data_of(self.settings), rows=program.output_size // program.width,
            unscored_rows=objective.unscored_rows(program), width=program.width,
            target_width=objective.target_width(program),
        )

    cdef link(self, request, buffers, Layout layout):
        cdef index i
        offsets = {None: -1}
        for i, size in enumerate(buffers.sizes):
            offsets[i] = layout.reserve(self.tile * size)
        self.x, self.y = offsets[buffers.x], offsets[buffers.y]
        self.dx, self.dy = offsets[buffers.dx], offsets[buffers.dy]
        self.call_list = list_calls(request, buffers, layout, offsets)
        self.call_count = len(self.call_list)
        self.call_bytes = np.zeros(self.call_count * sizeof(Call), np.uint8)
        self.calls = <Call*>data_of(self.call_bytes)
        for i, (action, operation) in enumerate(self.call_list):
            self.calls[i] = Call(action, <void*>operation)

    def predict(self, x, index samples, cnp.ndarray outputs, cnp.ndarray state):
        """Returns whether every input and output was finite."""
        cdef Job job = self.job_for(x, samples, outputs, state)
        self.launch(&job)
        return self.all_finite()

    def score(self, task, outputs, state, uint32_t seed, dx, state_gradient):
        """The loss of one batch. A training plan leaves its gradient for `gradient()`."""
        cdef Job job = self.job_for(task.x, task.samples, outputs, state)
        cdef double loss = 0
        job.seeds, job.losses = &seed, &loss
        job.input_gradient, job.state_gradient = <real*>data_of(dx), <real*>data_of(state_gradient)
        self.launch_task(&job, task)
        return loss

    def gradient(self):
        return self.parameters.gradient_values[:self.parameters.size].copy()

    def train(self, task, order, index batch, rule, rates, seeds, losses, outputs):
        """One update for each `batch` samples of `order`."""
        cdef Job job = self.job_for(task.x, len(order), outputs, None)
        job.order, job.batch = <int64_t*>data_of(order), batch
        job.rule, job.rates = <UpdateRule*>data_of(rule), <real*>data_of(rates)
        job.seeds, job.losses = <uint32_t*>data_of(seeds), <double*>data_of(losses)
        try:
            self.launch_task(&job, task)
        finally:
            self.packed_revision += 1
            (<int64_t*>data_of(self.revision))[0] += 1

    cdef Job job_for(self, x, index samples, cnp.ndarray outputs, cnp.ndarray state):
        cdef Job job
        memset(&job, 0, sizeof(Job))
        job.x, job.samples, job.batch = items_of(x), samples, samples
        job.outputs, job.state = <real*>data_of(outputs), <real*>data_of(state)
        return job

    cdef launch_task(self, Job* job, task):
        job.y, self.batch_loss, self.failed = items_of(task.y), task.batch_loss, False
        self.launch(job)
        error, self.error, self.batch_loss = self.error, None, None
        if error is not None:
            raise error

    cdef inline bint begin(self) noexcept:
        """Returns whether the weights have changed since they were packed."""
        cdef int64_t packed = self.packed_revision
        self.packed_revision = (<int64_t*>data_of(self.revision))[0]
        self.counter(NOT_FINITE)[0] = 0
        return packed != self.packed_revision

    cdef inline int64_t* counter(self, index number) noexcept nogil:
        return <int64_t*>self.counter_values.data + number * COUNTER_PITCH

    cdef inline bint all_finite(self) noexcept:
        return self.counter(NOT_FINITE)[0] == 0

    cdef void launch(self, const Job* job) noexcept:
        cdef bint stale = self.begin()
        cdef int threads = threads_that_fit(self.threads)
        cdef double seconds
        cdef index number
        if threads == 1:
            with nogil:
                self.work(job, 0, 1, stale)
            return
        for number in range(CLAIMS, ARRIVALS + 1 + min(threads, self.shards)):
            self.counter(number)[0] = 0
        with nogil:
            seconds = -wall_clock()
            with parallel(num_threads=threads):
                self.work(job, team_rank(), team_size(), stale)
            seconds += wall_clock()
        note_pace(threads, self.leader_worked, seconds - self.leader_worked)

    cdef void work(self, const Job* job, index rank, index size, bint stale) noexcept nogil:
        """One thread's part of a job."""
        cdef Worker worker
        cdef Span slices = Span(0, 0)
        cdef double started = wall_clock() if size > 1 else 0
        cdef index i
        worker.team = Team(rank, size, 0, self.counter(ARRIVALS), 0, 0)
        worker.subteam = subteam_of(&worker.team, self.shards)
        worker.subteam.arrivals = self.counter(ARRIVALS + 1 + worker.subteam.number)
        worker.caller_mode, worker.step, worker.batch = get_float_mode(), 0, Span(0, 0)
        worker.poison = vsplat(0)
        # Saturated gates breed subnormal numbers, which many CPUs handle a hundred times slower.
        set_float_mode(worker.caller_mode | FLUSH_SUBNORMALS)
        if stale or job.losses:
            slices = self.parameters.share(&worker.team)
        if stale:
            for i in range(slices.first, slices.stop):
                self.parameters.pack(self.parameters.slices + i)
            synchronise(&worker.team)
        while worker.batch.stop < job.samples:
            worker.batch = Span(worker.batch.stop, min(job.samples, worker.batch.stop + job.batch))
            if not self.run_batch(job, &worker):
                break
            if job.losses:
                self.close_batch(job, &worker, slices)
            worker.step += 1
        if is_poisoned(worker.poison):
            counter_next(self.counter(NOT_FINITE))
        set_float_mode(worker.caller_mode)
        if size > 1 and rank == 0:
            started += worker.team.stalled + worker.subteam.stalled
            self.leader_worked = wall_clock() - started

    cdef void close_batch(self, const Job* job, Worker* worker, Span slices) noexcept nogil:
        cdef double loss = 0
        cdef index i
        synchronise(&worker.team)
        for i in range(self.shards if worker.team.rank == 0 else 0):
            loss += (<double*>self.shard_losses.data)[i]
        if job.rates:
            self.parameters.update(&worker.team, slices, job.rule, job.rates[worker.step])
            if worker.batch.stop == job.samples:
                self.parameters.check_finite(slices)
        else:
            for i in range(slices.first, slices.stop):
                if self.training:
                    self.parameters.reduce(self.parameters.slices + i)
                else:
                    self.parameters.penalise(self.parameters.slices + i)
        synchronise(&worker.team)
        if worker.team.rank == 0:
            job.losses[worker.step] = loss + self.parameters.penalty()

    cdef inline bint run_batch(self, const Job* job, Worker* worker) noexcept nogil:
        """Returns False if a custom loss raised."""
        cdef index i
        worker.stage.first = 0
        for i in range(self.call_count if self.staged else 0):
            if self.calls[i].action < SUMMARISE_FORWARD:
                continue
            worker.stage.stop = i + 1
            self.run_stage(job, worker)
            synchronise(&worker.team)
            if worker.team.rank == 0:
                self.close_stage(job, worker, self.calls[i])
            synchronise(&worker.team)
            if self.failed:
                return False
            worker.stage.first = i + 1
        worker.stage.stop = self.call_count
        self.run_stage(job, worker)
        return True

    cdef void close_stage(self, const Job* job, const Worker* worker, Call call) noexcept nogil:
        if call.action != GIVE_OUTPUTS:
            (<Operation>call.operation).combine(
                call.action == SUMMARISE_BACKWARD, self.parameters.weights if job.rates else NULL
            )
            return
        set_float_mode(worker.caller_mode)
        with gil:
            self.call_batch_loss(job, worker.batch)
        set_float_mode(worker.caller_mode | FLUSH_SUBNORMALS)

    cdef void call_batch_loss(self, const Job* job, Span batch) noexcept:
        cdef index span = self.input_size // job.x.width, i
        cdef int64_t* first_items
        try:
            outputs = self.exchange[:batch.stop - batch.first]
            items = np.empty(len(outputs), np.int64)
            first_items = <int64_t*>data_of(items)
            for i in range(batch.first, batch.stop):
                first_items[i - batch.first] = job.order[i] if job.order else i * span
            self.shard_losses[0], outputs[...] = self.batch_loss(outputs, items)
        except BaseException as error:
            self.error, self.failed = error, True

    cdef void run_stage(self, const Job* job, Worker* worker) noexcept nogil:
        """Shards depend on shapes alone, so the sums keep their bits whoever takes each."""
        cdef Tile tile
        cdef index shard = worker.subteam.number, threads = worker.team.size
        tile.weights, tile.packed = self.parameters.weights, self.parameters.packed
        tile.seed = job.seeds[worker.step] if job.seeds else 0
        tile.team, tile.number = &worker.subteam, worker.subteam.number
        tile.scratch = self.scratch + worker.team.rank * self.scratches.pitch
        tile.items = &job.x if self.borrows and job.x.width == self.input_size else NULL
        while shard < self.shards:
            self.run_shard(job, worker, &tile, shard)
            if 1 < threads < self.shards and not self.staged:
                # Each shard that is run makes one claim, so a batch makes `shards` of them.
                shard = threads + counter_next(self.counter(CLAIMS)) - worker.step * self.shards
            else:  # between stages, a tile stays in the cache of its own core
                shard += threads

    cdef inline void run_shard(
        self, const Job* job, Worker* worker, Tile* tile, index shard
    ) noexcept nogil:
        cdef index samples = worker.batch.stop - worker.batch.first
        cdef Span part = part_of(samples, shard, self.shards, self.granule)
        cdef bint opening = worker.stage.first == 0
        cdef double loss = 0
        if self.training:
            tile.gradient = self.parameters.gradients + shard * self.parameters.shard_pitch
        if self.training and opening:
            self.parameters.clear_gradient(tile.gradient, tile.team, part.first == part.stop)
        if self.staged:
            tile.number = shard * self.shard_tiles
        tile.first = part.first
        while tile.first < part.stop:
            tile.count = min(self.tile, part.stop - tile.first)
            tile.leads = tile.first == part.first
            tile.opens = self.staged or tile.leads
            tile.closes = self.staged or tile.first + tile.count == part.stop
            tile.space = self.space + tile.number * self.workspaces.pitch
            loss += self.run_tile(job, worker, tile)
            tile.first, tile.number = tile.first + tile.count, tile.number + self.staged
        if job.losses and tile.team.rank == 0:
            if not opening:
                loss += (<double*>self.shard_losses.data)[shard]
            (<double*>self.shard_losses.data)[shard] = loss

    cdef double run_tile(self, const Job* job, Worker* worker, Tile* tile) noexcept nogil:
        cdef index first = worker.batch.first + tile.first, inputs = self.input_size, i
        cdef index outputs = self.output_size
        cdef real* space = tile.space
        cdef double loss = 0
        cdef Call call
        tile.state = job.state + first * self.state_size if job.state else NULL
        tile.order, tile.first_item = job.order + first if job.order else NULL, first
        tile.state_gradient = NULL
        if job.state_gradient:
            tile.state_gradient = job.state_gradient + first * self.state_size
        for i in range(worker.stage.first, worker.stage.stop):
            call = self.calls[i]
            if call.action == FORWARD:
                (<Operation>call.operation).forward(tile)
            elif call.action == BACKWARD:
                (<Operation>call.operation).backward(tile)
            elif call.action == GATHER:
                if tile.items:
                    continue
                note_poison(worker, gather(job, tile, first, space + self.x, inputs))
            elif call.action == SCORE:
                loss = self.score_tile(job, worker, tile, first)
            elif call.action == GIVE_OUTPUTS:
                copy_tile(tile, self.exchanged(tile), space + self.y, outputs)
            elif call.action == TAKE_GRADIENT:
                copy_tile(tile, space + self.dy, self.exchanged(tile), outputs)
            elif call.action == GIVE_GRADIENT:
                copy_tile(tile, job.input_gradient + first * inputs, space + self.dx, inputs)
            else:
                (<Operation>call.operation).summarise(tile, call.action == SUMMARISE_BACKWARD)
            synchronise(tile.team)
        return loss

    cdef inline real* exchanged(self, Tile* tile) noexcept nogil:
        return <real*>self.exchange.data + tile.first * self.output_size

    cdef inline double score_tile(
        self, const Job* job, Worker* worker, Tile* tile, index first
    ) noexcept nogil:
        cdef const real* y = tile.space + self.y
        cdef real* dy = tile.space + self.dy
        cdef Span samples = Span(first, first + tile.count)
        cdef index size = self.output_size, batch = worker.batch.stop - worker.batch.first
        if job.outputs:
            copy_tile(tile, job.outputs + first * size, y, size)
            note_poison(worker, poison_of_tile(tile, y, size))
        if tile.team.rank > 0 or not job.y.values:
            return 0
        if self.scoring.kind == MSE:  # compiled apart, free of the other losses' calls to libm
            return score_samples(MSE, &self.scoring, job, samples, batch, y, dy)
        return score_samples(self.scoring.kind, &self.scoring, job, samples, batch, y, dy)
