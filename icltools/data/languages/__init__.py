"""What icl knows of a language."""
