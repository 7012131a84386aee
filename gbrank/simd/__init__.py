"""The language that kernels are written in: compilation, vector lanes, memory, sorting, noise and threads."""
