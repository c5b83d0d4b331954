"""From a Recording to a Fit: rows, instruments, one file per method, intervals and diagnostics."""
