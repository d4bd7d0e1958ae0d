"""What every layer needs from the machine: arrays, memory, threads, time and tables."""
