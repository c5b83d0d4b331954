"""A fitted limb in the forms that other programs take."""
