"""Who must act, and what to do next. The causes are data in the runtimes' folders."""
