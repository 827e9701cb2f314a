"""How a batch is cut up for the CPU.

A batch is cut into shards, and a shard into tiles that go through the network one at a time. Each
thread takes whole shards or, where threads outnumber shards, shares one with its neighbours.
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
USES_FOR_TWO_SHARDS = 32  # sooner, since threads that share a tile pass its values between caches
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
    together: bool  # whether recurrent layers are laid out for threads that share a tile


def for_training(program: Program, batch: int, itemsize: int, threads: int) -> Schedule:
    cost = 3 * batch * program.cost
    with_update = cost + COST_PER_UPDATE * program.parameter_count
    uses = batch * program.multiplications // max(1, program.parameter_count)
    large = program.parameter_count * itemsize > CACHED_WEIGHT_BYTES
    granule = GRANULE if batch >= 2 * GRANULE else max(1, batch // 2)
    repaid = min(uses // USES_PER_SHARD, 64, max(16, uses // (16 * USES_PER_SHARD)))
    if large:
        repaid = 1 if program.recurrent else min(repaid, 2)
    elif uses >= USES_FOR_TWO_SHARDS and not program.recurrent and cost >= COST_PER_TEAM_THREAD:
        repaid = max(repaid, 2)
    most = min(repaid, -(-batch // granule), cost // COST_PER_THREAD)
    if most < 2:
        return _team(program, batch, itemsize, threads, with_update)
    shards = 1 << (most.bit_length() - 1)
    share = -(-batch // (shards * granule)) * granule
    tile = _tile(program, share, itemsize, TEAM_SIZED_FOR if large else 1)
    crew = 1 if program.recurrent else min(threads, with_update // COST_PER_TEAM_THREAD) // shards
    return Schedule(tile, granule, shards, min(threads, shards * max(1, crew)), False)


def for_prediction(program: Program, samples: int, itemsize: int, threads: int) -> Schedule:
    cost = samples * program.cost
    large = program.parameter_count * itemsize > CACHED_WEIGHT_BYTES
    if samples < (32 * threads if large else 2):
        return _team(program, samples, itemsize, threads, cost)
    threads = max(1, min(threads, samples, cost // COST_PER_THREAD))
    share = -(-samples // threads)
    tile = min(64, _tile(program, share, itemsize, TEAM_SIZED_FOR if large else 1))
    # The same number for each thread: three shards would take two threads as long as four.
    shards = threads * min(-(-share // tile), 32)
    return Schedule(tile, min(tile, GRANULE), shards, threads, False)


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
        count = max(2 * GRANULE, min(count, 32)) if threads == 1 else 256
    count = min(count, 128 * threads, MOST_TILE_BYTES // sample_bytes)
    return min(samples, max(1, count if count < GRANULE else count // GRANULE * GRANULE))


def _team(program: Program, samples: int, itemsize: int, threads: int, cost: int) -> Schedule:
    threads = max(1, min(threads, cost // COST_PER_TEAM_THREAD))
    tiles = -(-samples // _tile(program, samples, itemsize, TEAM_SIZED_FOR))
    return Schedule(-(-samples // tiles), 1, 1, threads, cost >= 2 * COST_PER_TEAM_THREAD)
