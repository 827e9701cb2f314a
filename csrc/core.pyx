"""The CPU core. It is compiled once for each instruction set and precision.

A thread, or a team of threads, carries a tile of samples forward and backward through the whole
network, so that the tape stays in cache. Nothing here validates: pynn's Python layer does.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport parallel
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

import numpy as np

cnp.import_array()

include "primitives.pxi"
include "team.pxi"
include "products.pxi"
include "operation.pxi"
include "affine.pxi"
include "elementwise.pxi"
include "sliding.pxi"
include "cells.pxi"
include "recurrent_layout.pxi"
include "recurrent_forward.pxi"
include "recurrent_backward.pxi"
include "parameters.pxi"
include "plan.pxi"
include "shortcut.pxi"
