"""The scikit-learn classes and `fit`."""
