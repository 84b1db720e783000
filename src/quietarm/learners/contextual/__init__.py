"""Learning a model of features, at one site or at several."""
