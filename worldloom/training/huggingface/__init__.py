"""A trainer for language and vision-language models."""

from worldloom.training.huggingface.settings import HuggingFace

__all__ = ["HuggingFace"]
