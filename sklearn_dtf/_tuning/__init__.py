"""Whatever is ``"auto"``: presets, searches, and the course of a fit."""
