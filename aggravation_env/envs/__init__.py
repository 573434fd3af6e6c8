"""PettingZoo and Gymnasium views of the engine. They hold no rule."""
