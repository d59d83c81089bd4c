"""English words, for attacks and defences alike: WordNet, inflections and stop words."""
