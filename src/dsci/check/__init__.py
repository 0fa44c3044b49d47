"""`dsci check`: what GitHub would check for a branch, as far as this machine and a budget go."""
