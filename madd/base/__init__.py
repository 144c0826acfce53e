"""Variables, structures and first-order ADDs. Only this package touches dd and CUDD."""
