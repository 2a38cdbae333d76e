"""What the command tells the processes that it starts."""
