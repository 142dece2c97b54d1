"""Navigation: walk through a house to the object that an instruction asks for."""
