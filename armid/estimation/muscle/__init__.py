"""The lag of the muscles' damping: whether to fit it, and what it adds to the intervals where it is not fitted."""
