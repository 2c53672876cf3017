"""The pretrained model folders."""
