"""Many subjects and conditions, and their group statistics."""
