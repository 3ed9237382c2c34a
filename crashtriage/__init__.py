"""Find the real cause of native crashes in ML compilers."""
