"""What DSCI_HOME holds, and how it stays whole."""
