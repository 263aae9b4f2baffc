"""Pictures, and the comparison of distributions."""

from cktile_common.layout.diff import diff
