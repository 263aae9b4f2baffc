"""Pictures of layouts, drawn from the same objects that kernels run."""
