"""Attention masks."""

from cktile_common.tile.masks import (
    GenericAttentionMask,
    SimplifiedGenericAttentionMask,
    make_generic_attention_mask_coordinates_from_lr_window,
    make_generic_attention_mask_from_lr_window,
)
