"""C++ objects, read from memory without debug info. Standard library only: gdb's Python 3.8 runs this too."""
