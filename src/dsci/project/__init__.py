"""The jobs and pins that a command works with: the checkout's own, and the packaged ones."""
