"""A detection job: many sources in, results out as they come."""
