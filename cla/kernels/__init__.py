"""The papers' algorithm as a compiled step loop, with one module per stage."""
