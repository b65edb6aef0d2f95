"""What every layer needs to run: threads, progress reports and vector code."""
