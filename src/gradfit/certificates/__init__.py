"""How far a point is from the optimum, worked out from that point alone; and which columns the data can tell apart."""
