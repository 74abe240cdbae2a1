"""fastText's classifiers: a text's features, their sum, and the labels' probabilities."""
