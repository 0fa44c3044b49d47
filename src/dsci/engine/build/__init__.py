"""Building wheels and JIT ops from one pool, through ccache."""
