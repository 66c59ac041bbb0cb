"""What is computed. It knows no device and no file."""
