"""What runs a network: a batch in, feature maps out. One small file per runtime, and one table."""
