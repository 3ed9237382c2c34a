"""ELF files and cores: headers, symbols, unwind tables and the address space that they make up."""
