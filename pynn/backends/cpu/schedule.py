"""How a batch is cut up for the CPU.

Either each thread carries its own tiles of samples through the network, or, where the weights
outgrow a core's cache or the samples are too few, all threads work on one tile together.
In training only `threads` depends on the thread count, which is why results do not.
"""

from typing import NamedTuple

from pynn.backends.program import Program, Recur

CACHED_WEIGHT_BYTES = 768 << 10
TILE_BYTES = 512 << 10
TEAM_TILE_BYTES = 128 << 20
# A shard's own copy of the gradient is worth summing once each weight is used this often in it.
USES_PER_SHARD = 100
# The least work, in multiply-adds, that repays waking one more thread, alone or in a team.
COST_PER_THREAD = 1_000_000
COST_PER_TEAM_THREAD = 6_000_000
GRANULE = 8  # the micro-kernel's rows


class Schedule(NamedTuple):
    tile: int  # samples that go through the network at once
    granule: int  # shards are cut at multiples of this
    shards: int
    threads: int
    together: bool


def for_training(program: Program, batch: int, itemsize: int, threads: int) -> Schedule:
    cost = 3 * batch * program.cost
    uses = batch * program.multiplications // max(1, program.parameter_count)
    granule = GRANULE if batch >= 2 * GRANULE else max(1, batch // 2)
    most = min(
        -(-batch // granule),
        cost // COST_PER_THREAD,
        uses // USES_PER_SHARD,
        min(64, max(16, uses // (16 * USES_PER_SHARD))),
    )
    if most < 2 or program.parameter_count * itemsize > CACHED_WEIGHT_BYTES:
        return _team(program, batch, itemsize, threads, cost + 60 * program.parameter_count)
    shards = 1 << (most.bit_length() - 1)
    tile = _tile(program, -(-batch // (shards * granule)) * granule, itemsize)
    return Schedule(tile, granule, shards, min(threads, shards), False)


def for_prediction(program: Program, samples: int, itemsize: int, threads: int) -> Schedule:
    cost = samples * program.cost
    large = program.parameter_count * itemsize > CACHED_WEIGHT_BYTES
    if samples < (32 * threads if large else 2):
        return _team(program, samples, itemsize, threads, cost)
    threads = max(1, min(threads, samples, cost // COST_PER_THREAD))
    share = -(-samples // threads)
    tile = min(share, 64) if large else _tile(program, share, itemsize)
    shards = min(-(-samples // tile), 32 * threads)
    return Schedule(tile, min(tile, GRANULE), shards, min(threads, shards), False)


def _tile(program: Program, samples: int, itemsize: int) -> int:
    recurrent = any(isinstance(op, Recur) for op in program.operations)
    fitting = TILE_BYTES // (program.tape_size * itemsize) // GRANULE * GRANULE
    if not recurrent:
        return min(samples, max(4 * GRANULE, min(fitting, 128)), _affordable(program, itemsize))
    return min(samples, max(GRANULE, min(fitting, 32)), _affordable(program, itemsize))


def _affordable(program: Program, itemsize: int) -> int:
    return max(1, TEAM_TILE_BYTES // (program.tape_size * itemsize))


def _team(program: Program, samples: int, itemsize: int, threads: int, cost: int) -> Schedule:
    threads = max(1, min(threads, cost // COST_PER_TEAM_THREAD))
    tiles = -(-samples // min(256, _affordable(program, itemsize)))
    return Schedule(-(-samples // tiles), 1, 1, threads, cost >= 2 * COST_PER_TEAM_THREAD)
