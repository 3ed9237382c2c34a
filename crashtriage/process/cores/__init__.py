"""Core files as users have them: packed, truncated, or from another machine."""
