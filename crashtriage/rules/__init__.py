"""Finds and loads what the folders of `crashtriage/runtimes` hold, so that no engine needs a list of runtimes."""
