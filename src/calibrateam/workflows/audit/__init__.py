"""audit: can these probabilities be trusted?"""
