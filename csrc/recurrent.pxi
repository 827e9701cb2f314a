# The sequence driver that LSTM and GRU share.
# x is (samples, steps, inputs); y is (samples, steps, units), or the last step alone.
# Inside, rows are time-major: row = step * samples + sample. A row of the tape holds that step's
# x and, right after it, the h that enters the step, so that one product can take both.

cdef enum:
    FORWARD_ROWS = 16  # rows of input sums made at a time: they stay in L1
    BACKWARD_ROWS = 128  # rows of slopes gathered for one weight product
    TEAM_ROWS = 512  # both, for a team, whose barriers want longer stretches
    SPLIT_UNITS = 96  # from here a team may share the units of a step, at one barrier a step


cdef struct Region:
    Span samples, units
    bint by_units


@cython.final
cdef class Recur(Operation):
    cdef index steps, inputs, units, gates, depth, kept_size, memory_at
    cdef bint gru, sequences, training, passes_back, fused, in_place, lone_row
    cdef index pitch, gate_pitch, sums_pitch, tape_pitch, h_at
    cdef index forward_steps, backward_steps, state_offset, state_size
    cdef index kernel, recurrent_kernel, bias
    cdef Packed packed, recurrent_packed, transposed, recurrent_transposed
    # Offsets into the workspace. The sums' buffers hold their slopes on the way back.
    cdef index tape, memory, kept, input_sums, recurrent_sums, dh, carry, dx_rows
    cdef index swept_input, swept_recurrent

    def __init__(self, spec, Layout layout, bint passes_back):
        cdef index samples = layout.samples
        self.steps, self.sequences, self.gru = spec.steps, spec.sequences, spec.gru
        self.inputs, self.units, self.gates = spec.kernel.shape[0], spec.units, spec.gates
        self.kernel, self.recurrent_kernel = spec.kernel.offset, spec.recurrent_kernel.offset
        self.bias = -1 if spec.bias is None else spec.bias.offset
        self.state_offset, self.state_size = spec.state_offset, layout.state_size
        self.memory_at = 0 if self.gru else self.units
        self.training, self.passes_back = layout.training, passes_back
        self.depth = min(layout.depth or self.steps + 1, self.steps + 1)

        self.pitch = whole_vectors(self.units)
        self.gate_pitch = self.units
        if layout.together and self.units >= SPLIT_UNITS:
            self.gate_pitch = self.pitch
        self.sums_pitch = row_pitch(self.gates * self.gate_pitch)
        self.h_at = whole_vectors(self.inputs)
        self.tape_pitch = row_pitch(self.h_at + self.pitch)
        self.kept_size = (GRU_KEPT if self.gru else LSTM_KEPT) * self.pitch
        # Otherwise x W is made ahead for many steps, which reuses W and can be shared out.
        self.fused = not self.gru and (self.steps == 1 or (samples >= 4 and not layout.together))
        self.forward_steps = max(1, (TEAM_ROWS if layout.together else FORWARD_ROWS) // samples)
        self.backward_steps = max(1, (TEAM_ROWS if layout.together else BACKWARD_ROWS) // samples)
        if self.fused:
            self.forward_steps = 1
        # With no tape to keep, and no other thread to read it, the new state replaces the old.
        self.in_place = not (self.training or layout.together) and self.forward_steps == 1
        self.lone_row = samples == 1 and self.pitch <= LONE_ROW_STRIPS * LANES
        self.reserve_weights(spec, layout)
        self.reserve_space(layout)

    cdef reserve_weights(self, spec, Layout layout):
        self.packed = layout.reserve_packed(self.inputs + self.units, self.gates * self.gate_pitch)
        self.recurrent_packed = Packed(self.packed.offset + self.inputs * LANES, self.packed.strip)
        # Unpadded gates are packed as one run of columns.
        cdef index runs = 1 if self.gate_pitch == self.units else self.gates
        self.transposed = layout.keep_packed(
            spec.kernel, self.packed, runs, self.gate_pitch, self.passes_back
        )
        self.recurrent_transposed = layout.keep_packed(
            spec.recurrent_kernel, self.recurrent_packed, runs, self.gate_pitch, self.training
        )

    cdef reserve_space(self, Layout layout):
        cdef index samples = layout.samples
        cdef index slots = 1 + (self.steps if self.training else min(self.steps, self.forward_steps))
        cdef index stretch = self.forward_steps, origins = 1
        cdef bint sweeps = self.training and self.sequences and self.depth <= self.steps
        if sweeps:
            self.lone_row = False  # how many rows a thread gets must not change their bits
            self.backward_steps = max(self.backward_steps, 2 * self.depth)
            origins = min(self.steps, self.backward_steps)
        if self.training:
            stretch = max(stretch, self.backward_steps + (self.depth if sweeps else 0))
        stretch = min(stretch, self.steps) * samples
        self.tape = layout.reserve(slots * samples * self.tape_pitch)
        self.memory = layout.reserve(slots * samples * self.pitch)
        self.input_sums = self.recurrent_sums = layout.reserve(stretch * self.sums_pitch + LANES)
        if self.gru:
            self.recurrent_sums = layout.reserve(stretch * self.sums_pitch + LANES)
        if not self.training:
            return
        self.kept = layout.reserve(self.steps * samples * self.kept_size)
        self.dh = layout.reserve(origins * samples * self.pitch)
        self.carry = layout.reserve(origins * samples * self.pitch)
        self.dx_rows = layout.reserve(stretch * self.h_at * self.passes_back)
        self.swept_input = self.swept_recurrent = layout.reserve(
            origins * samples * self.sums_pitch * sweeps
        )
        if self.gru:
            self.swept_recurrent = layout.reserve(origins * samples * self.sums_pitch * sweeps)

    cdef inline Rows x_rows(self, Tile* tile, index row) noexcept nogil:
        return Rows(self.h_rows(tile, row).values - self.inputs, self.tape_pitch)

    cdef inline Rows h_rows(self, Tile* tile, index row) noexcept nogil:
        return Rows(tile.space + self.tape + row * self.tape_pitch + self.h_at, self.tape_pitch)

    cdef inline real* unit_row(self, Tile* tile, index buffer, index row) noexcept nogil:
        return tile.space + buffer + row * self.pitch

    cdef inline Rows sum_rows(self, Tile* tile, index buffer, index row) noexcept nogil:
        return Rows(tile.space + buffer + row * self.sums_pitch, self.sums_pitch)

    cdef inline real* state_row(self, real* state, index sample) noexcept nogil:
        return state + sample * self.state_size + self.state_offset

    cdef inline Rows bias_row(self, Tile* tile, index side) noexcept nogil:
        if self.bias < 0:
            return Rows(NULL, 0)
        return Rows(tile.weights + self.bias + side * self.gates * self.units, 0)

    cdef inline Region region(self, Tile* tile) noexcept nogil:
        """The part of each step that this thread runs."""
        cdef Team* team = tile.team
        # Sharing out the samples needs no barrier, but every thread then reads all the weights.
        cdef index enough = 32 if self.units >= 2 * SPLIT_UNITS else 4
        if team.size > 1 and self.units >= SPLIT_UNITS and tile.count < enough * team.size:
            return Region(Span(0, tile.count), share_of(self.units, team, LANES), True)
        return Region(share_of(tile.count, team, 1), Span(0, self.units), False)

    cdef inline void add_sums(
        self, Tile* tile, Rows out, Rows start, Rows x, Packed weights, index rows, index depth,
        Span units,
    ) noexcept nogil:
        """out = start + x @ weights, for these units of every gate. A pitch of 0 marks a bias."""
        cdef index gate, columns = self.gates * self.units
        cdef Product whole = weighted(out, start, x, tile.packed, weights, rows, depth, columns)
        cdef Product part
        if self.gate_pitch == self.units and units.stop - units.first == self.units:
            multiply(&whole)
            return
        for gate in range(self.gates):
            columns = gate * self.gate_pitch
            part = column_range(whole, columns + units.first, columns + units.stop)
            if start.values and start.pitch == 0:
                part.start = start.values + gate * self.units + units.first
            multiply(&part)

    cdef void forward(self, Tile* tile) noexcept nogil:
        cdef index count = tile.count, first = 0, stop, base = 0, step, sample
        cdef index advance = 0 if self.in_place else count
        cdef Region region = self.region(tile)
        cdef Span mine = share_of(count, tile.team, 1)
        self.load_state(tile, mine)
        while first < self.steps:
            stop = min(self.steps, first + self.forward_steps)
            self.take_inputs(tile, first, stop, base)
            synchronise(tile.team)
            for step in range(stop - first):
                self.step_forward(tile, &region, base + step * count, step * count, advance)
                if region.by_units:
                    synchronise(tile.team)
            if self.sequences:
                for sample in range(mine.first, mine.stop):
                    for step in range(first, stop):
                        copy(
                            tile.space + self.y + (sample * self.steps + step) * self.units,
                            self.h_rows(tile, base + (step - first + 1) * advance + sample).values,
                            self.units,
                        )
            base += (stop - first) * advance
            if not self.training and base and stop < self.steps:
                self.rewind(tile, base, mine)
                base = 0
            synchronise(tile.team)
            first = stop
        self.store_state(tile, base, mine)

    cdef inline void load_state(self, Tile* tile, Span samples) noexcept nogil:
        cdef index sample, u
        cdef real* h
        cdef real* memory
        cdef real* state
        for sample in range(samples.first, samples.stop):
            h, memory = self.h_rows(tile, sample).values, self.unit_row(tile, self.memory, sample)
            state = self.state_row(tile.state, sample) if tile.state else NULL
            for u from 0 <= u < self.units by LANES:
                vstore(h + u, vload_first(state + u, self.units - u) if state else vsplat(0))
                vstore(
                    memory + u,
                    vload_first(state + self.memory_at + u, self.units - u) if state else vsplat(0),
                )

    cdef inline void store_state(self, Tile* tile, index row, Span samples) noexcept nogil:
        cdef index sample
        cdef real* h
        cdef real* state
        for sample in range(samples.first, samples.stop):
            h = self.h_rows(tile, row + sample).values
            if not self.sequences:
                copy(tile.space + self.y + sample * self.units, h, self.units)
            if tile.state:
                state = self.state_row(tile.state, sample)
                copy(state, h, self.units)
                copy(
                    state + self.memory_at, self.unit_row(tile, self.memory, row + sample), self.units
                )

    cdef inline void rewind(self, Tile* tile, index row, Span samples) noexcept nogil:
        """Prediction keeps no tape: the last state moves back to the first rows."""
        cdef index sample
        for sample in range(samples.first, samples.stop):
            copy(self.h_rows(tile, sample).values, self.h_rows(tile, row + sample).values, self.pitch)
            copy(
                self.unit_row(tile, self.memory, sample),
                self.unit_row(tile, self.memory, row + sample),
                self.pitch,
            )

    cdef inline void take_inputs(self, Tile* tile, index first, index stop, index base) noexcept nogil:
        """Copies these steps of x to the tape and, unless fused, makes their input sums."""
        cdef index count = tile.count, rows = (stop - first) * count
        cdef Span share = share_of(rows, tile.team, BLOCK_ROWS)
        cdef index step = first, sample = 0, steps = self.steps, inputs = self.inputs, row
        cdef const real* x = tile.space + self.x
        cdef Rows taken = self.x_rows(tile, base)
        if share.first:
            step, sample = first + share.first // count, share.first % count
        for row in range(share.first, share.stop):
            copy(taken.values + row * taken.pitch, x + (sample * steps + step) * inputs, inputs)
            sample += 1
            if sample == count:
                step, sample = step + 1, 0
        if not self.fused:
            self.add_sums(
                tile, self.sum_rows(tile, self.input_sums, share.first), self.bias_row(tile, 0),
                self.x_rows(tile, base + share.first), self.packed,
                share.stop - share.first, self.inputs, Span(0, self.units),
            )

    cdef inline Gates gates_at(self, Tile* tile, index row, index rows, Span units) noexcept nogil:
        cdef Rows unset = Rows(NULL, 0)
        cdef real* kept = tile.space + self.kept + row * self.kept_size if self.training else NULL
        return Gates(
            rows=rows, first=units.first, stop=units.stop, gate_pitch=0, pitch=self.pitch,
            input_side=unset, recurrent_side=unset, kept=kept,
            memory=self.unit_row(tile, self.memory, row), next_memory=NULL, h=unset,
            dh=NULL, carry=NULL,
        )

    cdef inline void step_forward(
        self, Tile* tile, const Region* region, index row, index sums_row, index advance
    ) noexcept nogil:
        cdef index first = region.samples.first, rows = region.samples.stop - first
        cdef Gates step = self.gates_at(tile, row + first, rows, region.units)
        cdef Rows h = self.h_rows(tile, row + first)
        cdef Rows sums = self.sum_rows(tile, self.input_sums, sums_row + first)
        step.gate_pitch, step.input_side = self.gate_pitch, sums
        step.next_memory = step.memory + advance * self.pitch
        step.h = self.h_rows(tile, row + first + advance)
        if self.gru:
            step.recurrent_side = self.sum_rows(tile, self.recurrent_sums, first)
            self.add_sums(
                tile, step.recurrent_side, self.bias_row(tile, 1), h, self.recurrent_packed,
                rows, self.units, region.units,
            )
            gru_forward(step)
            return
        if self.fused:
            self.add_sums(
                tile, sums, self.bias_row(tile, 0), self.x_rows(tile, row + first), self.packed,
                rows, self.inputs + self.units, region.units,
            )
        else:
            self.add_sums(tile, sums, sums, h, self.recurrent_packed, rows, self.units, region.units)
        lstm_forward(step)

    cdef void backward(self, Tile* tile) noexcept nogil:
        cdef Span share
        if self.passes_back:
            share = share_of(tile.count * self.steps * self.inputs, tile.team, LANES)
            clear(tile.space + self.dx + share.first, share.stop - share.first)
        # A depth equal to the steps cuts off only the starting state.
        if self.sequences and self.depth < self.steps + (tile.state_gradient != NULL):
            self.backward_in_sweeps(tile)
        else:
            self.backward_in_turn(tile)

    cdef inline void unstep(
        self, Tile* tile, index row, index rows, Span units, index carried, Rows outer, Rows inner
    ) noexcept nogil:
        """Turns dh and carry, from row `carried` on, into the slopes of these rows' sums."""
        cdef Gates step = self.gates_at(tile, row, rows, units)
        step.gate_pitch, step.input_side, step.recurrent_side = self.units, outer, inner
        step.dh = self.unit_row(tile, self.dh, carried)
        step.carry = self.unit_row(tile, self.carry, carried)
        if self.gru:
            gru_backward(step)
        else:
            lstm_backward(step)

    cdef inline void pass_to_h(
        self, Tile* tile, Rows slopes, Rows start, index rows, Span units, index carried
    ) noexcept nogil:
        cdef Product whole = weighted(
            Rows(self.unit_row(tile, self.dh, carried), self.pitch), start, slopes, tile.packed,
            self.recurrent_transposed, rows, self.gates * self.units, self.units,
        )
        cdef Product part = column_range(whole, units.first, units.stop)
        if self.lone_row and rows == 1:
            run_lone_row(&whole, self.pitch // LANES)
        else:
            multiply(&part)

    cdef inline Rows dy_rows(self, Tile* tile, index sample, index step) noexcept nogil:
        cdef index steps = self.steps if self.sequences else 1
        if step < self.steps - steps:
            return Rows(NULL, 0)
        step -= self.steps - steps
        return Rows(tile.space + self.dy + (sample * steps + step) * self.units, steps * self.units)

    cdef inline void start_carrying(
        self, Tile* tile, index carried, index sample, index step
    ) noexcept nogil:
        copy(self.unit_row(tile, self.dh, carried), self.dy_rows(tile, sample, step).values, self.units)
        clear(self.unit_row(tile, self.carry, carried), self.pitch)

    cdef inline void pass_to_state(self, Tile* tile, index carried, index sample) noexcept nogil:
        cdef real* slopes = self.state_row(tile.state_gradient, sample)
        add_to(slopes, self.unit_row(tile, self.dh, carried), self.units)
        add_to(slopes + self.memory_at, self.unit_row(tile, self.carry, carried), self.units)

    cdef void backward_in_turn(self, Tile* tile) noexcept nogil:
        """One slope for each sample, carried from the last step back."""
        cdef Region region = self.region(tile)
        cdef Span mine = share_of(tile.count, tile.team, 1)
        cdef index sample = region.samples.first, rows = region.samples.stop - sample
        cdef index earliest = max(0, self.steps - self.depth), stop = self.steps, first, step, row
        cdef bint reaches_state = tile.state_gradient != NULL and self.depth > self.steps
        cdef Rows inner
        for row in range(mine.first, mine.stop):
            self.start_carrying(tile, row, row, self.steps - 1)
        synchronise(tile.team)
        while stop > earliest:
            first = max(earliest, stop - self.backward_steps)
            for step in range(stop - 1, first - 1, -1):
                row = (step - first) * tile.count + sample
                inner = self.sum_rows(tile, self.recurrent_sums, row)
                self.unstep(
                    tile, step * tile.count + sample, rows, region.units, sample,
                    self.sum_rows(tile, self.input_sums, row), inner,
                )
                if region.by_units:
                    synchronise(tile.team)
                if step > earliest or reaches_state:
                    self.pass_to_h(
                        tile, inner, self.dy_rows(tile, sample, step - 1), rows, region.units, sample
                    )
            self.spend_slopes(tile, first, stop)
            stop = first
        if reaches_state:
            for row in range(mine.first, mine.stop):
                self.pass_to_state(tile, row, row)

    cdef void backward_in_sweeps(self, Tile* tile) noexcept nogil:
        """One slope for each output, carried `depth` steps: a sweep moves many of them at once."""
        cdef index count = tile.count, first, stop = self.steps, reached, back, row, lead, rows, at
        cdef Span share, units = Span(0, self.units)
        cdef Rows outer, inner
        while stop > 0:
            first = max(0, stop - self.backward_steps)
            reached = max(0, first - self.depth + 1)
            share = share_of((stop - reached) * count, tile.team, 1)
            rows = (share.stop - share.first) * self.sums_pitch
            clear(self.sum_rows(tile, self.input_sums, share.first).values, rows)
            if self.gru:
                clear(self.sum_rows(tile, self.recurrent_sums, share.first).values, rows)
            share = share_of((stop - first) * count, tile.team, BLOCK_ROWS)
            for row in range(share.first, share.stop):
                self.start_carrying(tile, row, row % count, first + row // count)
            for back in range(min(self.depth, stop)):
                synchronise(tile.team)
                lead = max(share.first, (back - first) * count)  # earlier ones have left step 0
                rows = share.stop - lead
                if rows <= 0:
                    continue
                row = (first - back) * count + lead
                outer = self.sum_rows(tile, self.swept_input, lead)
                inner = self.sum_rows(tile, self.swept_recurrent, lead)
                self.unstep(tile, row, rows, units, lead, outer, inner)
                at = row - reached * count
                add_to(
                    self.sum_rows(tile, self.input_sums, at).values, outer.values, rows * outer.pitch
                )
                if self.gru:
                    add_to(
                        self.sum_rows(tile, self.recurrent_sums, at).values, inner.values,
                        rows * inner.pitch,
                    )
                if back < self.depth - 1:
                    self.pass_to_h(tile, inner, Rows(NULL, 0), rows, units, lead)
                    if tile.state_gradient:
                        for at in range(row, min(count, row + rows)):
                            self.pass_to_state(tile, lead + at - row, at)
            self.spend_slopes(tile, reached, stop)
            stop = first

    cdef void spend_slopes(self, Tile* tile, index first, index stop) noexcept nogil:
        """Adds the gathered slopes of these steps to the gradients of the weights and of x."""
        cdef index count = tile.count, rows = (stop - first) * count, row
        cdef index width = self.gates * self.units
        cdef Rows outer = self.sum_rows(tile, self.input_sums, 0)
        cdef Rows inner = self.sum_rows(tile, self.recurrent_sums, 0)
        cdef Rows x = self.x_rows(tile, first * count), h = self.h_rows(tile, first * count), dx
        cdef real* gradient = tile.gradient
        cdef Team* team = tile.team
        cdef Span share = share_of(rows, team, BLOCK_ROWS)
        cdef Product product
        synchronise(team)
        if self.gru:
            add_weight_gradient(gradient + self.kernel, x, outer, rows, self.inputs, width, team)
            add_weight_gradient(
                gradient + self.recurrent_kernel, h, inner, rows, self.units, width, team
            )
        else:  # the two kernels lie end to end, as x and h do
            add_weight_gradient(
                gradient + self.kernel, x, outer, rows, self.inputs + self.units, width, team
            )
        if self.bias >= 0:
            add_bias_gradient(gradient + self.bias, outer, rows, width, team)
            if self.gru:
                add_bias_gradient(gradient + self.bias + width, inner, rows, width, team)
        if self.passes_back:
            dx = Rows(tile.space + self.dx_rows, self.h_at)
            product = row_range(
                weighted(
                    dx, Rows(NULL, 0), outer, tile.packed, self.transposed, rows, width, self.inputs
                ),
                share.first,
                share.stop,
            )
            multiply(&product)
            for row in range(share.first, share.stop):
                add_to(
                    tile.space + self.dx + (row % count * self.steps + first + row // count) * self.inputs,
                    dx.values + row * dx.pitch,
                    self.inputs,
                )
        synchronise(team)
