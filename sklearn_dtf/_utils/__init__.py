"""What all other folders use: threads, progress, caches, and checks of parameters and labels."""
