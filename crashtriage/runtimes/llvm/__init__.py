"""LLVM and MLIR, which other compilers embed."""
