# y (rows, outputs) = x (rows, inputs) @ kernel + bias: a dense layer, or an unfolded convolution.

@cython.final
cdef class Affine(Operation):
    cdef index rows, inputs, outputs, kernel, bias
    cdef Packed packed, transposed
    cdef bint passes_back

    def __init__(self, spec, Layout layout, bint passes_back):
        self.rows = spec.rows
        self.inputs, self.outputs = spec.kernel.shape
        self.kernel = spec.kernel.offset
        self.bias = -1 if spec.bias is None else spec.bias.offset
        self.passes_back = passes_back
        self.packed = layout.reserve_packed(self.inputs, self.outputs)
        self.transposed = layout.keep_packed(
            spec.kernel, self.packed, 1, self.outputs, passes_back
        )

    cdef void forward(self, Tile* tile) noexcept nogil:
        cdef Rows bias = Rows(NULL, 0) if self.bias < 0 else Rows(tile.weights + self.bias, 0)
        cdef Rows x = Rows(tile.space + self.x, self.inputs)
        cdef Rows y = Rows(tile.space + self.y, self.outputs)
        cdef index rows = tile.count * self.rows
        multiply_together(
            weighted(y, bias, x, tile.packed, self.packed, rows, self.inputs, self.outputs),
            tile.team,
        )

    cdef void backward(self, Tile* tile) noexcept nogil:
        cdef Rows x = Rows(tile.space + self.x, self.inputs)
        cdef Rows dx = Rows(tile.space + self.dx, self.inputs)
        cdef Rows dy = Rows(tile.space + self.dy, self.outputs)
        cdef index rows = tile.count * self.rows
        add_weight_gradient(
            tile.gradient + self.kernel, x, dy, rows, self.inputs, self.outputs, tile.team
        )
        if self.bias >= 0:
            add_bias_gradient(tile.gradient + self.bias, dy, rows, self.outputs, tile.team)
        if self.passes_back:
            multiply_together(
                weighted(
                    dx, Rows(NULL, 0), dy, tile.packed, self.transposed,
                    rows, self.outputs, self.inputs,
                ),
                tile.team,
            )
