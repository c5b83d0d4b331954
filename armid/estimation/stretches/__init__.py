"""One joint that is moved through its range or dropped: whether its tissue is curved, and where a reflex sets in."""
