"""The machine: its folders, hardware, network and processes."""
