"""How people and spreadsheets write yes and no in a cell, in lower case."""

YES = ("yes", "y", "x", "1", "1.0", "1,0", "true", "t", "ja", "wahr", "oui", "vrai", "sí", "verdadero")
NO = (
    "",
    "no",
    "n",
    "-",
    "0",
    "0.0",
    "0,0",
    "false",
    "f",
    "na",
    "n/a",
    "none",
    "nein",
    "falsch",
    "non",
    "faux",
    "falso",
)
