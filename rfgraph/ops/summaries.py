"""What docs/operators.md says of the kinds of operator that several formats have."""

POINTWISE = "Pointwise."
BROADCASTING = "Pointwise, with broadcasting."
CHOOSES = "Pointwise; a bound if a fixed condition chooses differently from place to place."

CONSTANT = "Constant."
SHAPE_ONLY = "Reads only the shape."

WINDOW = "Window."
TRANSPOSED = "Transposed window."

REARRANGES = "Rearranges."
CUTS = "Cuts."
JOINS = "Joins. Zeros, a cache or the map's own ends beside a map count as padding."
REPEATS = "Repeats; global if it repeats a one-cell spatial axis."

REDUCES = "Reduces; global over a whole spatial axis."
NORMALISES = "Normalises; global over a whole spatial axis."
STATISTICS = "Pointwise, and global through its statistics."
CONTRACTS = "Mixes the contracted axis; global if that is a whole spatial axis."
ATTENDS = "Reads the keys that its masks leave open; a bound if a mask is not known."
RECURS = "Reads all earlier steps, all later ones, or both."

PICKS = "Picks fixed positions; dynamic if the data chooses along a spatial axis."
WRITES = "Writes at fixed positions; dynamic if the data chooses along a spatial axis."
RANKS = "Mixes its axis; dynamic if that is spatial."
MIRRORS_SEQUENCES = "Mirrors its axis; dynamic if the lengths vary or come from the data."
DYNAMIC = "Dynamic."
DYNAMIC_SIZE = "Dynamic, and so is its size."
