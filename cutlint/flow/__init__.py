"""Lowered functions, and the one evaluator that runs them."""
