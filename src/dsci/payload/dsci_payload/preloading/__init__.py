"""The preloader: a Python that has imported the packages that DeepSpeed needs, and forks for each command."""
