"""Constants of the ELF format that are needed without a parser."""

MAGIC = b"\x7fELF"
PAGE = 4096
PF_X, PF_W, PF_R = 1, 2, 4
NT_PRSTATUS, NT_PRPSINFO, NT_GNU_BUILD_ID, NT_AUXV = 1, 3, 3, 6
NT_ARM_TLS, NT_SIGINFO, NT_FILE = 0x401, 0x53494749, 0x46494C45
# Our own note, in the cores of `run --core`: what tells each loaded file from another build of it.
OWN_NOTES, NT_FINGERPRINTS = "CRASHTRIAGE", 0x43540001


def aligned(size: int, alignment: int) -> int:
    return size + -size % alignment
