"""Learning from threads, the same way for stores and tags.

`queue` decides whose turn it is and holds the lease, and `learner` learns one passage: `passages`
cuts the transcript, `extraction` asks the model (with `examples`, if it is small), `evidence` drops
what the participant did not say, and `merging` writes the rest. `causes` says why a try failed.
"""
