"""The rules of the product: identity, the decision, proof, history and BIOMERO's view."""
