"""What the relay costs: the server's time, and the provider's bill."""
