"""Dense networks for a card, where each thread plays one episode and all share one centre.

A card does four products in the time that it takes for one read, so weights are read in fours. For
that, every row of the centre is padded to whole fours. A `Cloud`'s noise is added as a correction.
"""

import numpy as np
import torch
from torch import Tensor

from evomarl.kernels import thread
from evomarl.kernels.primitives import Array, Function, Scalar, read_four
from evomarl.policies.cloud import network_blocks, team_blocks
from evomarl.policies.compiled import Layer, gathering, head_stage, squashing
from evomarl.policies.team import Team

#: A layer is worked out in strips of this many sums, which stay in a thread's registers.
STRIP = 32


def padded(count: int) -> int:
    return -(-count // 4) * 4


def padded_places(team: Team) -> Tensor:
    """Where each of a team's weights goes in the padded centre."""
    places, at = [], 0
    for rows, columns in team_blocks(team):
        block = at + torch.arange(rows * padded(columns)).view(rows, -1)
        places.append(block[:, :columns].flatten())
        at += block.numel()
    return torch.cat(places)


def _layer(
    block: tuple[int, int], bias: bool, starts: Array, rank: int, activate: Function, rest: Function
) -> Function:
    """`starts` has, for each network, where this layer begins in the centre and in the factors."""
    (rows, width), numbers = block, int(starts[-1, 1])
    inputs, pitch = rows - bias, padded(width)
    strip = max(size for size in range(4, STRIP + 1, 4) if pitch % size == 0)
    rank_room = max(1, rank)

    def add_row(sums: Array, centre: Array, at: int, value: Scalar) -> None:
        for four in range(strip // 4):
            a, b, c, d = read_four(centre, at + 4 * four)
            sums[4 * four] += value * a
            sums[4 * four + 1] += value * b
            sums[4 * four + 2] += value * c
            sums[4 * four + 3] += value * d

    def stage(x: Array, own: Array, network: int, memory: Array, slot: int, scores: Array) -> None:
        centre, factors, sign = own
        at, left = starts[network, 0], starts[network, 1]
        along, y = thread.local.array(rank_room, np.float32), thread.local.array(pitch, np.float32)
        for r in range(rank):
            total = factors[np.uint64(r * numbers + left + inputs)] if bias else np.float32(0)
            for i in range(inputs):
                total += x[i] * factors[np.uint64(r * numbers + left + i)]
            along[r] = sign * total
        for part in range(pitch // strip):
            first, sums = part * strip, thread.local.array(strip, np.float32)
            for j in range(strip):
                sums[j] = 0
            if bias:
                add_row(sums, centre, at + inputs * pitch + first, np.float32(1))
            for i in range(inputs):
                add_row(sums, centre, at + i * pitch + first, x[i])
            for j in range(strip):
                total, column = sums[j], first + j if pitch == width else min(first + j, width - 1)
                for r in range(rank):
                    total += along[r] * factors[np.uint64(r * numbers + left + rows + column)]
                y[np.uint64(first + j)] = activate(total)
        rest(y, own, network, memory, slot, scores)

    return stage


def _same(x: float) -> float:
    return x


def compile_dense(team: Team, network: int, rank: int) -> tuple[Layer, Function]:
    """As `compile_network`, in float32, for any network of the team that is like this one.

    For weights it takes (the padded centre, a pair's factors, the member's sign), and for their
    place, the network's number.
    """
    every = [network_blocks(each) for each in team.networks]
    extents = [(rows * padded(columns), rows + columns) for own in every for rows, columns in own]
    starts = np.cumsum([(0, 0), *extents], axis=0)
    firsts = np.cumsum([0, *map(len, every)])
    architecture: Array = team.networks[network].architecture
    rest, activate = head_stage(architecture.outputs, architecture.dueling, np.float32), _same
    for index, block in reversed(list(enumerate(every[network]))):
        own = starts[np.minimum(firsts + index, len(extents))]
        rest = _layer(block, architecture.bias, own, rank, activate, rest)
        activate = getattr(squashing(np.float32), architecture.activation)
    return gathering(architecture.inputs, np.float32), rest
