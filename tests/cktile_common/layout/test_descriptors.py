"""Descriptors, adaptors, coordinates, curves and sequence slices on the host."""

import numpy as np
import pytest

import cktile as ck
from cktile_common.layout.index import Stepped, joined
from tests.support import window_tables as tables


@tables.each(tables.DESCRIPTORS["cases"])
def test_descriptor_matches_ck(case):
    desc = tables.descriptor(case["descriptor"])
    offset, valid = (tables.array("descriptors", case, key) for key in ("offset", "valid"))
    assert desc.get_lengths() == tuple(case["lengths"])
    assert desc.get_element_space_size() == case["element_space_size"]
    assert desc.is_static() == case["descriptor"]["static"]
    assert desc.get_top_dimension_safe_vector_length_strides() == (
        tuple(case["vector_lengths"]),
        tuple(case["vector_strides"]),
    )
    index = tuple(np.indices(offset.shape))
    np.testing.assert_array_equal(desc.calculate_offset(index), offset)
    np.testing.assert_array_equal(desc.is_valid(index), valid, strict=False)
    assert desc.is_valid(index).shape == valid.shape
    for one in list(np.ndindex(offset.shape))[:: max(1, offset.size // 50)]:
        assert (desc.calculate_offset(one), desc.is_valid(one)) == (offset[one], valid[one])


@tables.each(tables.DESCRIPTORS["cases"])
def test_keeping_the_step_apart_changes_no_valid_offset(case):
    desc = tables.descriptor(case["descriptor"])
    offset, valid = (tables.array("descriptors", case, key) for key in ("offset", "valid"))
    valid = valid.astype(bool)
    rng = np.random.default_rng(1)
    for step in rng.integers(0, offset.shape, (5, offset.ndim)).tolist():
        index = [Stepped(x - s, s) for x, s in zip(np.indices(offset.shape), step, strict=True)]
        (found,), flags = desc.evaluate(index)
        np.testing.assert_array_equal(np.broadcast_to(flags, valid.shape), valid)
        np.testing.assert_array_equal(np.full(valid.shape, joined(found))[valid], offset[valid])


@tables.each(tables.DESCRIPTORS["cases"])
def test_a_moved_coordinate_is_where_ck_says(case):
    desc = tables.descriptor(case["descriptor"])
    offset, valid = (tables.array("descriptors", case, key) for key in ("offset", "valid"))
    coordinate = ck.make_tensor_coordinate(desc, (0,) * offset.ndim)
    for goal in np.random.default_rng(2).integers(0, offset.shape, (8, offset.ndim)):
        ck.move_tensor_coordinate(desc, coordinate, goal - coordinate.get_index())
        assert coordinate.get_offset() == offset[tuple(goal)]
        assert ck.coordinate_has_valid_offset(desc, coordinate) == valid[tuple(goal)]


def test_only_the_full_check_looks_at_the_lengths():
    desc = ck.make_naive_tensor_descriptor_packed((3, 4))
    beyond = ck.make_tensor_coordinate(desc, (1, 4))
    assert ck.coordinate_has_valid_offset_assuming_top_index_is_valid(desc, beyond)
    assert not ck.coordinate_has_valid_offset(desc, beyond)


@pytest.mark.parametrize("case", tables.DESCRIPTORS["left_pad"])
def test_left_pad_works_inside_a_descriptor(case):
    base = ck.make_naive_tensor_descriptor_packed((case["length"],))
    pad = ck.make_left_pad_transform(case["length"], case["left"])
    desc = ck.transform_tensor_descriptor(base, (pad,), ((0,),), ((0,),))
    index = (np.arange(desc.get_length(0)),)
    assert desc.calculate_offset(index).tolist() == case["lower"]
    assert desc.is_valid(index).tolist() == case["valid"]


@pytest.mark.parametrize("name", ["slice_sequence", "reverse_slice_sequence"])
def test_sequence_slices_match_ck(name):
    for case in tables.DESCRIPTORS["sequence_slices"]:
        lengths, counts, split = getattr(ck, name)(case["seq"], case["size"], case["mask"])
        assert {"lengths": list(lengths), "counts": list(counts), "split_index": split} == case[
            name
        ]


def test_curves_match_ck():
    for case in tables.WINDOWS["curves"]:
        curve = ck.space_filling_curve(
            case["lengths"], case["order"], case["scalars_per_access"], case["snake"]
        )
        indices = np.array(case["indices"])
        assert curve.get_num_of_access() == case["num_access"]
        np.testing.assert_array_equal(list(curve), indices)
        for i, step in enumerate(np.diff(indices, axis=0)):
            assert curve.get_forward_step(i) == tuple(step)
            assert curve.get_backward_step(i + 1) == tuple(-step)


def test_chained_adaptors_reshape_and_transpose_as_numpy_does():
    split = ck.make_single_stage_tensor_adaptor(
        (ck.make_unmerge_transform((2, 3)), ck.make_pass_through_transform(4)),
        ((0,), (1,)),
        ((0, 1), (2,)),
    )
    join = ck.make_single_stage_tensor_adaptor(
        (ck.make_merge_transform((4, 2)), ck.make_pass_through_transform(3)),
        ((2, 0), (1,)),
        ((1,), (0,)),
    )
    chain = ck.chain_tensor_adaptors(split, join)
    data = np.arange(24).reshape(6, 4)
    expected = data.reshape(2, 3, 4).transpose(1, 2, 0).reshape(3, 8)
    index = tuple(np.indices(chain.get_lengths()))
    np.testing.assert_array_equal(data[chain.calculate_bottom_index(index)], expected)
    desc = ck.chain_tensor_adaptors(ck.make_naive_tensor_descriptor_packed((6, 4)), split, join)
    np.testing.assert_array_equal(desc.calculate_offset(index), expected)
    coordinate = ck.make_tensor_adaptor_coordinate(chain, (0, 1))
    ck.move_tensor_adaptor_coordinate(chain, coordinate, (2, 4))
    assert data[coordinate.get_bottom_index()] == expected[2, 5]


def test_descriptors_are_values():
    a, b = (ck.make_naive_tensor_descriptor([4, 6], (np.int64(8), 1)) for _ in range(2))
    assert a == b
    assert len({a, b, ck.make_naive_tensor_descriptor((4, 6), (6, 1))}) == 2


def _stage(transforms, lower, upper):
    base = ck.make_naive_tensor_descriptor_packed((4, 6))
    return lambda: ck.transform_tensor_descriptor(base, transforms, lower, upper)


KEEP = ck.make_pass_through_transform(4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (_stage([KEEP], [(0,)], [(0,)]), "use each old dimension from 0 to 1"),
        (_stage([KEEP, KEEP], [(0,), (1,)], [(0,), (2,)]), "number each new dimension"),
        (_stage([KEEP], [(0, 1)], [(0,)]), "has 1 lower and 1 upper"),
        (_stage([KEEP, KEEP], [0, 1], [0, 1]), r"lower_dims\[0\] must be a tuple"),
        (_stage(KEEP, [(0,)], [(0,)]), "tuples of equal length"),
        (lambda: ck.make_naive_tensor_descriptor((4, 6), (1,)), "strides must have 2 entries"),
        (lambda: ck.make_naive_tensor_descriptor((4,), (1,), 0), "vector_length must be positive"),
        (lambda: ck.make_naive_tensor_descriptor_packed((4, 1.5)), "must be an integer"),
        (lambda: ck.make_naive_tensor_descriptor_packed((-4,)), "at least 0"),
        (lambda: ck.make_modulo_transform(0, 4), "modulus must be at least 1"),
        (lambda: ck.make_slice_transform(8, 5, 2), "end - begin"),
        (lambda: ck.slice_sequence((4, 2), 3), "a factor of 3 is left over"),
        (lambda: ck.space_filling_curve((4, 6), (0, 1), (1, 4)), "positive multiples"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ck.KernelError, match=message):
        mistake()
