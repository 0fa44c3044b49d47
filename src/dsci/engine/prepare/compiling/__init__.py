"""Compiling many sources from one pool, through ccache."""
