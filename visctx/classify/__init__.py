"""From feature values to class probabilities: scaling, the Gaussian kernel and the SVM."""
