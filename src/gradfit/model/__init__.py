"""The result as data: coefficients, predictions, inference, scores and the model file."""
