"""Training: the data, the starting weights, the graph, the loop and the run's folder."""
