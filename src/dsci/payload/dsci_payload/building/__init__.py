"""Running a project's setup.py, and planning and verifying DeepSpeed's ops."""
