"""``python -m sklearn_dtf`` is the command ``sklearn-dtf``."""

from ._app.command import main

if __name__ == "__main__":
    raise SystemExit(main())
