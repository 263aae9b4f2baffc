"""The parts of a GEMM: tile partitioners, pipelines and the CShuffle epilogue."""

from cktile._kernels.gemm.epilogue import CShuffleEpilogue
from cktile._kernels.gemm.partitioners import (
    GemmSpatiallyLocalTilePartitioner,
    GemmTile1DPartitioner,
    GemmTile2DPartitioner,
    StreamKTilePartitioner,
)
from cktile._kernels.gemm.pipelines import (
    GemmPipeline,
    GemmPipelineAgBgCrCompAsync,
    GemmPipelineAgBgCrCompV3,
    GemmPipelineAgBgCrMem,
    GemmPipelineAGmemBGmemCRegV1,
)
