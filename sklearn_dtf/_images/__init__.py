"""Images and label maps as users pass them, read a window at a time."""
