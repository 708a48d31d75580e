"""Fine-tuning of an encoder's upper layers. Only training imports PyTorch."""
