"""One environment: the rules of a reset and a step, their deadlines, and the Gymnasium face."""
