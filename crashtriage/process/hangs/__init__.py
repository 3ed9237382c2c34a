"""What a running process tree is doing, from several looks at it. Nothing here leaves a process stopped."""
