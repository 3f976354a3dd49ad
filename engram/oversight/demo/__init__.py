"""Scenarios that run the real commands in a scratch repository, and check what comes of them."""
