"""What the stages share. Nothing here imports torch."""
