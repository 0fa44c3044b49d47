"""What every step uses: the plan, the shell that starts commands, and the log."""
