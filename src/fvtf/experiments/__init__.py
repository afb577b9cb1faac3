"""Comparisons of models, the paper's experiments, and reports."""
