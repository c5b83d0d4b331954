"""Planning an experiment: forecasting the errors of a design, and searching for a better one."""
