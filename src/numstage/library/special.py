"""`scipy.special`, which is loaded only by programs that use it."""
