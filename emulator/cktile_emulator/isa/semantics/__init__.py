"""What each ALU instruction computes, after AMD's CDNA ISA guides, as functions that emit code."""
