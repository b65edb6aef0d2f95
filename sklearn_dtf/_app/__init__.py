"""The command ``sklearn-dtf``, and all that it shares with the napari widget. It needs no Qt."""
