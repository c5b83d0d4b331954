"""Subjects, robots, protocols, measurement and the compiled integrator."""
