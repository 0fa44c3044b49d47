"""GitHub: the workflows, their gates, and the issues about failed scheduled runs."""
