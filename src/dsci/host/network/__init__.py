"""What `package_settings` and `downloads` are made of."""
