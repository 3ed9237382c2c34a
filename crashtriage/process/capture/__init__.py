"""From a stopped process or a core to a `Crash`. Both go the same way."""
