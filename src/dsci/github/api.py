"""Where earlier releases had the client for GitHub's API."""

from dsci.host.github_api import Repository

__all__ = ["Repository"]
