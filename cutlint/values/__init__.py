"""Terms, their ranges, and inputs that make them true."""
