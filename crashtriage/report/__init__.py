"""A case in words: for the terminal, and for an issue tracker."""
