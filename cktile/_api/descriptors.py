"""Transforms, descriptors, adaptors, coordinates and curves. They need no kernel."""

from cktile_common.layout.access import window_traits
from cktile_common.layout.adaptor import (
    chain_tensor_adaptors,
    make_single_stage_tensor_adaptor,
    transform_tensor_adaptor,
)
from cktile_common.layout.coordinate import (
    coordinate_has_valid_offset,
    coordinate_has_valid_offset_assuming_top_index_is_valid,
    make_tensor_adaptor_coordinate,
    make_tensor_coordinate,
    move_tensor_adaptor_coordinate,
    move_tensor_coordinate,
)
from cktile_common.layout.curve import space_filling_curve
from cktile_common.layout.descriptor import (
    TensorDescriptor,
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
    make_naive_tensor_descriptor_with_offset,
    transform_tensor_descriptor,
)
from cktile_common.layout.index import runtime
from cktile_common.layout.sequences import reverse_slice_sequence, slice_sequence
from cktile_common.layout.transforms import (
    make_embed_transform,
    make_freeze_transform,
    make_insert_transform,
    make_left_pad_transform,
    make_merge_transform,
    make_merge_transform_v3_division_mod,
    make_modulo_transform,
    make_offset_transform,
    make_pad_transform,
    make_pass_through_transform,
    make_replicate_transform,
    make_right_pad_transform,
    make_slice_transform,
    make_unmerge_transform,
    make_xor_transform,
)
from cktile_common.layout.transposing import (
    make_transposed_load_input_encoding,
    make_transposed_load_output_encoding,
)
