"""Encodings and distributions."""

from cktile_common.layout.distribution import (
    Owner,
    TileDistribution,
    make_static_tile_distribution,
)
from cktile_common.layout.encoding import TileDistributionEncoding as tile_distribution_encoding
from cktile_common.layout.encoding_algebra import (
    make_embed_tile_distribution_encoding,
    make_reduce_tile_distribution_encoding,
    slice_distribution_from_x,
    transpose_encoding,
)
from cktile_common.layout.patterns import (
    TileDistributionEncodingPattern2D as tile_distribution_encoding_pattern_2d,
    TileDistributionPattern as tile_distribution_pattern,
)
