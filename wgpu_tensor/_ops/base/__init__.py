"""What every family uses: arguments, promotion, new tensors, conversion and settings."""
