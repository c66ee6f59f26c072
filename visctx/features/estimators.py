"""The extractors as scikit-learn transformers, which is how the package offers them.

The extractors themselves do not import scikit-learn, so that a stored model predicts without it.
"""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from visctx.features import backbone, colour, gist, hmax, hog, salgist, spin


class _OfImages(TransformerMixin, BaseEstimator):
    """Adds scikit-learn's methods to the extractor that a subclass names as its last base."""

    extractor_class: ClassVar[Any]

    def __init_subclass__(cls, **options: Any) -> None:
        if _OfImages in cls.__bases__:
            cls.extractor_class = extractor = cls.__bases__[-1]
            cls.__doc__ = extractor.__doc__
            # `set_output` wraps only the methods that a class has as its own.
            for name in ("transform", "fit_transform"):
                if hasattr(extractor, name):
                    setattr(cls, name, getattr(extractor, name))
        super().__init_subclass__(**options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.requires_fit = isinstance(self, hmax.Hmax) and self.patches is None
        return tags


class Hmax(_OfImages, hmax.Hmax): ...


class Gist(_OfImages, gist.Gist): ...


class SalGist(_OfImages, salgist.SalGist): ...


class Spin(_OfImages, spin.Spin): ...


class Hog(_OfImages, hog.Hog): ...


class Colour(_OfImages, colour.Colour): ...


class Backbone(_OfImages, backbone.Backbone): ...
