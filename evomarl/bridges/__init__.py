"""Other libraries' environments in, and our games out to them."""
