"""Voice features from openSMILE or Praat, and inter-pausal units."""
