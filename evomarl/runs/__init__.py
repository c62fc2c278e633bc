"""A run's folder, budget and logs."""
