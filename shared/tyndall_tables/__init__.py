"""What the trainer and the hub share: reading files, downloads, applying models and scoring them.

It works on pandas tables, and never loads TensorFlow.
"""
