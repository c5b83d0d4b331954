"""Resampling, smoothing, derivatives and onsets."""
