"""Studies of many subjects: from a manifest of recordings to group statistics. `analysis.study` runs every step."""
