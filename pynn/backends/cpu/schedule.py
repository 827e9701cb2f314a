"""How a batch is cut up for the CPU.

Either each thread carries its own tiles of samples through the network, or, where the weights
outgrow a core's cache or the samples are too few, all threads work on one tile together.
Where anything is summed, only `threads` depends on the thread count, which is why results do not.
"""

from typing import NamedTuple

from pynn.backends.program import Program

CACHED_WEIGHT_BYTES = 768 << 10  # past this, a team shares the weights out
TILE_BYTES = 512 << 10
MOST_TILE_BYTES = 128 << 20
TAPE_PER_WEIGHT = 3
TEAM_SIZED_FOR = 4  # threads; the real count must not move a tile's bounds
# A shard's own copy of the gradient is worth summing once each weight is used this often in it.
USES_PER_SHARD = 100
# The least work, in multiply-adds, that repays waking one more thread, alone or in a team.
COST_PER_THREAD = 1_000_000
COST_PER_TEAM_THREAD = 5_000_000
COST_PER_UPDATE = 120  # of one weight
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
        return _team(
            program, batch, itemsize, threads, cost + COST_PER_UPDATE * program.parameter_count
        )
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
    tile = min(64, _tile(program, share, itemsize, TEAM_SIZED_FOR if large else 1))
    shards = min(-(-samples // tile), 32 * threads)
    return Schedule(tile, min(tile, GRANULE), shards, min(threads, shards), False)


def for_scoring(program: Program, samples: int, itemsize: int, threads: int) -> Schedule:
    """A loss is a sum over the shards, so these must not follow the thread count."""
    cut = for_prediction(program, samples, itemsize, 16)
    return cut._replace(threads=min(threads, cut.threads))


def _tile(program: Program, samples: int, itemsize: int, threads: int = 1) -> int:
    """As many samples as stay in cache, or as repay reading the weights once more."""
    sample_bytes = program.tape_size * itemsize
    room = max(threads * TILE_BYTES, TAPE_PER_WEIGHT * program.parameter_count * itemsize)
    count = room // sample_bytes
    if program.recurrent:
        # Each step reads the weights again, and a product needs rows.
        count = max(GRANULE, min(count, 32)) if threads == 1 else 256
    count = min(count, 128 * threads, MOST_TILE_BYTES // sample_bytes)
    return min(samples, max(1, count if count < GRANULE else count // GRANULE * GRANULE))


def _team(program: Program, samples: int, itemsize: int, threads: int, cost: int) -> Schedule:
    threads = max(1, min(threads, cost // COST_PER_TEAM_THREAD))
    tiles = -(-samples // _tile(program, samples, itemsize, TEAM_SIZED_FOR))
    return Schedule(-(-samples // tiles), 1, 1, threads, cost >= 2 * COST_PER_TEAM_THREAD)
