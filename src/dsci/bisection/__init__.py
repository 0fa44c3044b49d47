"""Finding the commit or the release that broke a job."""
