"""What every native program has: the C and C++ runtimes, OpenMP, the loader and the kernel."""
