"""Adding up the blocks that share a tile, in an order that no schedule changes."""

from typing import Any

import cktile as ck

_VECTOR = 4


@ck.device
def arrive(
    partial: ck.Tile, partials: ck.Tensor, split: Any, counter: ck.Pointer, smem: Any
) -> Any:
    """Leave this block's sum in `partials[split]`, and tell whether it is the last to do so."""
    for slot in ck.static_range(0, partial.get_thread_buffer_size(), _VECTOR):
        partials[split].data.store(_place(slot), partial.value[slot : slot + _VECTOR])
    ck.fence("release")  # Whoever sees this block counted must see every wave's sums.
    ck.s_barrier()
    arrivals = smem.view(ck.int32)
    if ck.get_thread_id() == 0:
        arrivals[0] = counter.atomic_add(0, 1, order="acq_rel")
    ck.block_sync_lds()
    is_last = ck.readfirstlane(arrivals[0]) == partials.lengths[0] - 1
    ck.block_sync_lds()
    if is_last & (ck.get_thread_id() == 0):
        counter.atomic_store(0, 0)  # For the next launch.
    return is_last


@ck.device
def total(partials: ck.Tensor, layout: ck.TileDistribution) -> ck.Tile:
    """The sum of all splits in rising order, for the last block to arrive."""

    def load(split: Any) -> Any:
        slots = ck.static_range(0, layout.thread_buffer_size, _VECTOR)
        return ck.concat([partials[split].data.load(_place(slot), _VECTOR) for slot in slots])

    value = load(0)
    for split in range(1, partials.lengths[0]):
        value += load(split)
    return ck.Tile(layout, value)


def _place(slot: int) -> Any:
    """The same thread of another block reads it, so any order will do that coalesces."""
    return slot * ck.get_block_size() + ck.get_thread_id() * _VECTOR
