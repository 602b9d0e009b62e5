"""Peers on a GPU. Each has `measure(context, device, sizes)`, whose report has `median_seconds`."""
