"""Microscopes' own files, each read through its library into scenes that carry OME-XML."""
