"""A consistent copy of a state directory, taken beside running crawls, and its way back."""
