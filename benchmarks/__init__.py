"""Timings against other ways to do the same work. From the checkout: python -m benchmarks.NAME"""
