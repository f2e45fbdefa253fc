"""Features from the hidden layers of Hugging Face models. Only `encoders_torch.py` imports PyTorch and transformers."""
