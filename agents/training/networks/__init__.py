"""The torch networks that `train` can train: the shipped ones, and how any network is built, checked and stored."""
