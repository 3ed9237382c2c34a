"""From evidence to a signature, a blamed frame and a component. The rules are in the runtimes' folders."""
