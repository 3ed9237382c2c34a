"""torch.export and TorchScript models, cut by a worker under the user's own Python."""
