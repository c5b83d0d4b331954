"""Validating and optimising designs."""
