"""Training decoders of compressed speech."""
