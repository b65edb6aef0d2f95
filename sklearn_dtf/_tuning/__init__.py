"""Whatever is ``"auto"``: the recipes, the searches, and the way through a fit."""
