"""How a batch is cut up for the CPU.

A batch is cut into shards, and a shard into tiles that go through the network one at a time. Each
thread takes whole shards or, where threads outnumber shards, shares one with its neighbours.
Where anything is summed, only `threads` depends on the thread count, which is why results do not.
"""

from typing import NamedTuple

from pynn.backends.cpu.fusion import borrowed_size
from pynn.backends.cpu.isa import Bfloat16
from pynn.backends.planner import Request
from pynn.backends.program import Program

CACHED_WEIGHT_BYTES = 768 << 10  # past this, a team shares the weights out
# With AMX's short steps, and in training, a team's barriers cost more than reading the weights.
MORE_CACHED_WEIGHT_BYTES = 1200 << 10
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


class Machine(NamedTuple):
    threads: int
    itemsize: int
    bfloat16: Bfloat16

    @property
    def has_tiles(self) -> bool:
        return self.bfloat16 == Bfloat16.AMX

    @property
    def granule(self) -> int:
        """The rows that a product takes at a time."""
        return 16 if self.has_tiles else 8

    def spills(self, program: Program, training: bool) -> bool:
        """Whether the packed weights are too many for one core's cache."""
        itemsize = 2 if self.bfloat16 else self.itemsize
        return program.parameter_count * itemsize > (
            MORE_CACHED_WEIGHT_BYTES if self.has_tiles or training else CACHED_WEIGHT_BYTES
        )


class Schedule(NamedTuple):
    tile: int  # samples that go through the network at once
    granule: int  # shards are cut at multiples of this
    shards: int
    threads: int
    together: bool  # whether recurrent layers are laid out for threads that share a tile


def for_request(request: Request, samples: int, machine: Machine) -> Schedule:
    if request.backward:
        return _for_training(request.program, samples, machine)
    if request.objective is None and not request.batch_wide:
        return _for_prediction(request.program, samples, machine)
    # There is a sum over the shards, so these must not follow the thread count.
    cut = _for_prediction(request.program, samples, machine._replace(threads=16))
    return cut._replace(threads=min(machine.threads, cut.threads))


def _for_training(program: Program, batch: int, machine: Machine) -> Schedule:
    cost, threads = 3 * batch * program.cost, machine.threads
    with_update = cost + COST_PER_UPDATE * program.parameter_count
    uses = batch * program.multiplications // max(1, program.parameter_count)
    large = machine.spills(program, training=True)
    granule = min(machine.granule, max(1, batch // 2))
    repaid = min(uses // USES_PER_SHARD, 64, max(16, uses // (16 * USES_PER_SHARD)))
    if large:
        repaid = 1 if program.recurrent or borrowed_size(program) else min(repaid, 2)
    elif uses >= USES_FOR_TWO_SHARDS and not program.recurrent and cost >= COST_PER_TEAM_THREAD:
        repaid = max(repaid, 2)
    most = min(repaid, -(-batch // granule), cost // COST_PER_THREAD)
    if most < 2:
        return _team(program, batch, machine, with_update)
    shards = 1 << (most.bit_length() - 1)
    share = -(-batch // (shards * granule)) * granule
    tile = _tile(program, share, machine, TEAM_SIZED_FOR if large else 1)
    busy = min(threads, with_update // COST_PER_TEAM_THREAD)
    subteam = 1 if program.recurrent else busy // shards
    return Schedule(tile, granule, shards, min(threads, shards * max(1, subteam)), False)


def _for_prediction(program: Program, samples: int, machine: Machine) -> Schedule:
    cost, large = samples * program.cost, machine.spills(program, training=False)
    if samples < ((128 if machine.has_tiles else 16) * machine.threads if large else 2):
        return _team(program, samples, machine, cost)
    threads = max(1, min(machine.threads, samples, cost // COST_PER_THREAD))
    share = -(-samples // threads)
    tile = min(64, _tile(program, share, machine, TEAM_SIZED_FOR if large else 1))
    # The same number for each thread: three shards would take two threads as long as four.
    shards = threads * min(-(-share // tile), 32)
    return Schedule(tile, min(tile, machine.granule), shards, threads, False)


def _tile(program: Program, samples: int, machine: Machine, threads: int) -> int:
    """As many samples as stay in cache, or as repay reading the weights once more."""
    sample_bytes, granule = program.tape_size * machine.itemsize, machine.granule
    room = max(threads * TILE_BYTES, TAPE_PER_WEIGHT * program.parameter_count * machine.itemsize)
    count = room // (sample_bytes - borrowed_size(program) * machine.itemsize)
    if program.recurrent:
        # Each step reads the weights again, and a product needs rows.
        count = max(2 * granule, min(count, 32)) if threads == 1 else 256
    count = min(count, 128 * threads, MOST_TILE_BYTES // sample_bytes)
    return min(samples, max(1, count if count < granule else count // granule * granule))


def _team(program: Program, samples: int, machine: Machine, cost: int) -> Schedule:
    threads = max(1, min(machine.threads, cost // COST_PER_TEAM_THREAD))
    tiles = -(-samples // _tile(program, samples, machine, TEAM_SIZED_FOR))
    return Schedule(-(-samples // tiles), 1, 1, threads, cost >= 2 * COST_PER_TEAM_THREAD)
