"""What a call costs a running server, beside its peers and under load."""
