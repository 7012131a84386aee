"""What every other layer builds on: compilation, SIMD lanes, threads, sorting and input checks."""
