"""All that we know of each runtime, one folder each. docs/architecture.md lists what a folder may hold."""
