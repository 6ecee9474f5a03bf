// Every shader gets these names from ../../prelude.h.
