"""``set_output`` for transformers whose results are images, and so never a data frame."""

from typing import Self

from .params import check_choice


class ArrayOutput:
    """Lets a pipeline set the output of its other steps. It comes before ``TransformerMixin``."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of output; this step gives arrays whatever it is.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            It has no effect.

        Returns
        -------
        self
        """
        check_choice("transform", transform, ("default", "pandas", "polars", None))
        return self
