"""What every layer needs: errors, compiled kernels, threads, progress and safe output."""
