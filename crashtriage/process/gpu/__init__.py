"""GPU cores: reading them with cuda-gdb, and having the driver write them during a run."""
