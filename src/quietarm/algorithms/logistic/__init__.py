"""The default contextual algorithm: weighted moments, and a pooled logistic fit to them."""
