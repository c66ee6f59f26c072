"""From datasets and extractors to stored features, trained models and predictions."""
