"""How long an operator's commands take on a large database."""
