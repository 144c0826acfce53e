"""What every layer needs while it runs: errors, limits, progress, clocks, files and compiled loops."""
