"""Running programs and their cores: launching, holding, unwinding and reading them."""
