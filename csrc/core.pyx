"""The CPU core. It is compiled once for each instruction set and precision.

A thread, or a team of threads, carries a tile of samples forward and backward through the whole
network, so that the tape stays in cache. Nothing here validates: pynn's Python layer does.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport parallel
from libc.math cimport INFINITY, exp, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

import numpy as np

cnp.import_array()

include "simd/primitives.pxi"
include "runtime/team.pxi"
include "runtime/arena.pxi"
include "runtime/items.pxi"
include "ops/products.pxi"
include "ops/rounded.pxi"
include "ops/packing.pxi"
include "ops/operation.pxi"
include "ops/affine.pxi"
include "ops/wide_affine.pxi"
include "ops/activations.pxi"
include "ops/elementwise.pxi"
include "ops/sliding.pxi"
include "ops/convolution.pxi"
include "ops/layer_normalization.pxi"
include "ops/batch_normalization.pxi"
include "ops/attention_blocks.pxi"
include "ops/attention.pxi"
include "ops/cells.pxi"
include "ops/recurrent_layout.pxi"
include "ops/recurrent_forward.pxi"
include "ops/recurrent_backward.pxi"
include "runtime/parameters.pxi"
include "runtime/samples.pxi"
include "runtime/calls.pxi"
include "runtime/plan.pxi"
include "runtime/shortcut.pxi"
