"""Pictures of layouts, and reports of runs."""
