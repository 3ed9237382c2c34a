"""Conclusions that depend on the evidence alone: signature, blame, component, similarity, known crashes."""
