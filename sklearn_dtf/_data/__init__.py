"""Input checks, label encoding and batches: the only code that sees what users pass."""
