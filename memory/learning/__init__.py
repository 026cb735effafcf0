"""Learning from threads, the same way for stores and tags.

`queue` decides whose turn it is and holds the lease, and `learner` learns one passage, which
`passages` cuts from the transcript. `asking` puts two questions to the model (with `examples`, if
it is small): `extraction` gets claims, `evidence` drops those with no quote, and `checking` has the
rest judged. `merging` writes what is left.
"""
