"""See automatic differentiation happen."""
